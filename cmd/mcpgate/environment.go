package main

import (
	"fmt"
	"os"
	"strings"

	"github.com/spf13/pflag"
)

const variableKey = "environment"

// fromEnvironment lets a variable stand in for a flag that is not given. It is
// read late, so that --help never shows a password.
func fromEnvironment(flags *pflag.FlagSet, name, variable string) {
	flag := flags.Lookup(name)
	flag.Annotations = map[string][]string{variableKey: {variable}}
	flag.Usage += " [$" + variable + "]"
}

// applyEnvironment leaves Changed false, so a command can tell a flag from a variable.
func applyEnvironment(flags *pflag.FlagSet) (err error) {
	flags.VisitAll(func(flag *pflag.Flag) {
		for _, variable := range flag.Annotations[variableKey] {
			if value := getenv(variable); value != "" && !flag.Changed {
				if setErr := flag.Value.Set(value); setErr != nil {
					err = fmt.Errorf("%s: %w", variable, setErr)
				}
			}
		}
	})
	return err
}

// getenv drops the line ending that a secret file or a CRLF .env leaves on a value.
func getenv(name string) string { return strings.TrimSpace(os.Getenv(name)) }
