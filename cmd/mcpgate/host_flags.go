package main

import (
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"mcpgate/host"
	"mcpgate/host/tenant"
	"mcpgate/internal/envvar"
	"mcpgate/internal/server"
)

// hostStoreFlags find the host's data.
type hostStoreFlags struct{ values host.Options }

func (f *hostStoreFlags) register(flags *pflag.FlagSet) {
	registerStateDir(flags, &f.values.StateDir)
	registerHostData(flags, &f.values)
}

func (f *hostStoreFlags) options() host.Options { return f.values }

func registerHostData(flags *pflag.FlagSet, o *host.Options) {
	o.SecretKeys = envvar.Get("MCPHOST_SECRET_KEY").Value // it has no flag, which every process could read
	flags.StringVar(&o.Database, "database", "", "postgres:// `URL` of the host's database; by default SQLite in the state folder")
	flags.StringVar(&o.PlanFile, "host-plans", "", "`file` that changes the host's plans, or adds others")
	fromEnvironment(flags, "database", "MCPGATE_DATABASE")
	fromEnvironment(flags, "host-plans", "MCPGATE_HOST_PLANS")
}

// hostFlags configure the host in a processor.
type hostFlags struct{ values server.HostOptions }

func (f *hostFlags) register(flags *pflag.FlagSet) {
	o := &f.values
	registerHostData(flags, &o.Options)
	o.AdminKey = envvar.Get("MCPHOST_ADMIN_KEY").Value
	o.Stripe = stripeSettings()
	o.Registry.URL, o.Registry.Key = envvar.Get("MCPHOST_REGISTRY_URL").Value, envvar.Get("MCPGATE_HOST_REGISTRY_KEY").Value
	flags.TextVar(&o.Signup, "host-signup", tenant.Open, "`policy` for new tenants: open, invite or closed")
	flags.Func("host-signups-per-hour", "`number` of tenants that one address can make in an hour (default 5)", f.setSignupsPerHour)
	flags.Func("host-fleet-ips", "`addresses` or CIDR ranges that can make any number", f.addFleetIPs)
	flags.Func("host-public-url", "`URL` at which clients reach the gateway, for the links that tenants get", f.setPublicURL)
	flags.StringVar(&o.SupportURL, "host-support-url", "", "`URL` at which tenants reach the operator")
	o.Mail.URL = envvar.Get("MCPGATE_HOST_SMTP_URL").Value // it holds a password
	flags.StringVar(&o.Mail.From, "host-mail-from", "", "sender's `address` in the mails for claiming a tenant, which go through MCPGATE_HOST_SMTP_URL")
	flags.StringVar(&o.RunnerSocket, "host-runner", "", "`path` of the socket of a \"mcpgate host runner\"; by default run starts one")
	flags.StringVar(&o.Index, "host-index", "", "`URL` of the Python package index, for the runner that run starts")
	flags.StringSliceVar(&o.Egress.Allow, "host-allow", nil, "private `hosts`, addresses or CIDR ranges that published tools may reach")
	flags.StringVar(&o.Egress.CAFile, "host-ca", "", "PEM `file` of authorities that published tools trust, beside the system's")
	flags.StringVar(&o.Egress.Proxy, "host-egress-proxy", "", "`URL` of a proxy that their connections pass, once the address is checked")
	for flag, variable := range map[string]string{
		"host-signup":           "MCPGATE_HOST_SIGNUP",
		"host-signups-per-hour": "MCPHOST_SIGNUP_RATE_LIMIT_PER_HOUR",
		"host-fleet-ips":        "MCPHOST_FLEET_IPS",
		"host-public-url":       "MCPHOST_PUBLIC_URL",
		"host-support-url":      "MCPHOST_SUPPORT_URL",
		"host-mail-from":        "MCPGATE_HOST_MAIL_FROM",
		"host-egress-proxy":     "MCPHOST_EGRESS_PROXY",
		"host-runner":           "MCPGATE_HOST_RUNNER",
		"host-index":            "MCPGATE_HOST_INDEX",
	} {
		fromEnvironment(flags, flag, variable)
	}
}

func (f *hostFlags) setSignupsPerHour(text string) (err error) {
	if f.values.SignupsPerHour, err = strconv.Atoi(text); err != nil || f.values.SignupsPerHour < 1 {
		return errors.New("give a whole number above 0; --host-signup closed allows none")
	}
	return nil
}

func (f *hostFlags) addFleetIPs(list string) error {
	for entry := range strings.FieldsSeq(strings.ReplaceAll(list, ",", " ")) {
		prefix, err := netip.ParsePrefix(entry)
		if address, notOne := netip.ParseAddr(entry); notOne == nil {
			prefix, err = address.Unmap().Prefix(address.Unmap().BitLen())
		}
		if err != nil {
			return fmt.Errorf("%q is neither an address nor a CIDR range", entry)
		}
		f.values.FleetIPs = append(f.values.FleetIPs, prefix)
	}
	return nil
}

func (f *hostFlags) setPublicURL(text string) error {
	if u, err := url.Parse(text); err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || u.User != nil || strings.HasSuffix(strings.TrimRight(u.Path, "/"), "/mcp") {
		return errors.New("give the gateway's URL without the endpoint's path, such as https://tools.example.com")
	}
	f.values.PublicURL = text
	return nil
}
