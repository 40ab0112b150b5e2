package packaged

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"mcpgate/catalog/lockfile"
	"mcpgate/notary/install"
	"mcpgate/notary/record"
)

// A Record approves a package, and has the tools of one of its commands.
type Record struct {
	record.Facts
	// Signed is what may be served.
	Signed *lockfile.Signed
	// Command is the name of the one to run.
	Command string

	of    *Package
	saved record.Saved
}

// errOutdated means that a record is for another package, version or arguments than the config now has.
var errOutdated = errors.New("the record is not for this source")

// ReadRecord reads the record that the config names. It does not verify the signature, which needs the gateway's keys.
func (p *Package) ReadRecord() (*Record, error) {
	if p.Unreadable != "" {
		return nil, fmt.Errorf("%s: correct record, or write it with `mcpgate lock`", p.Unreadable)
	}
	r, err := p.parseRecord(p.Record)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", p.RecordFile, err)
	}
	return r, nil
}

// renewal says how to replace the record.
func (p *Package) renewal() string {
	if p.isKept {
		return "delete the file, and the gateway checks the package again"
	}
	return "delete the file, and run `mcpgate lock`"
}

func (p *Package) parseRecord(data []byte) (*Record, error) {
	saved, err := record.ParseSaved(data)
	r := &Record{of: p, saved: saved}
	if err == nil {
		err = json.Unmarshal([]byte(saved.Payload), &r.Facts)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %s", err, p.renewal())
	}
	direct := slices.DeleteFunc(slices.Clone(r.Installed), func(pin install.Pin) bool { return !pin.Direct })
	switch {
	case r.Format != record.Format:
		return nil, fmt.Errorf("the record has format %d, and this mcpgate reads only %d: %s", r.Format, record.Format, p.renewal())
	case r.Packages != nil, len(direct) > 1, len(direct) == 1 && !p.names(r.Ecosystem, direct[0]):
		return nil, fmt.Errorf("%w, but for %.200s: correct package, or run `mcpgate lock`", errOutdated, r.subject())
	case r.Verdict != record.Approved:
		return nil, fmt.Errorf("the verdict on %.200s is %s (%s), and only an approved package is run: `mcpgate notary check '%s'` says why, and docs/notary/gateway.md what you can do",
			r.subject(), r.Verdict, r.ReasonCode, p.Spec)
	case len(direct) == 0:
		return nil, fmt.Errorf("the record is of an earlier release, and does not list what was installed: %s", p.renewal())
	}
	command, err := p.choose(r.Commands)
	if err != nil {
		return nil, err
	}
	if !p.hasArgs(command.Args) {
		return nil, fmt.Errorf("%w, but for the arguments %.100q: correct args, or run `mcpgate lock`", errOutdated, command.Args)
	}
	r.Command, r.Signed = command.Name, &lockfile.Signed{
		Package: r.Package, Record: fmt.Sprintf("%.8x", sha256.Sum256([]byte(saved.Payload))),
		Tools: lockfile.DigestSet{}, Instructions: parseDigest(command.Server.InstructionsDigest),
	}
	for _, tool := range command.Tools {
		r.Signed.Tools.Add(tool.Name, parseDigest(tool.Digest))
	}
	return r, nil
}

func (r *Record) subject() string {
	return cmp.Or(r.Package, r.ArtifactRef)
}

// parseDigest gives the zero digest, which nothing has, for any text that is not one.
func parseDigest(text string) (digest lockfile.Digest) {
	if sum, err := hex.DecodeString(text); err == nil && len(sum) == len(digest) {
		copy(digest[:], sum)
	}
	return digest
}

// choose returns the command that Bin names, or else the only one that is an MCP server.
func (p *Package) choose(commands []record.Command) (record.Command, error) {
	var servers []string
	var chosen record.Command
	for _, command := range commands {
		if command.Outcome != record.MCP || command.SameAs != "" && command.Name != p.Bin {
			continue
		}
		servers = append(servers, command.Name)
		if p.Bin == "" || p.Bin == command.Name {
			chosen = command
		}
	}
	switch names := strings.Join(servers, ", "); {
	case len(servers) == 0:
		return chosen, fmt.Errorf("no command of %s answered as an MCP server in the sandbox, so no tool is signed: give it the args and env that it needs to start, as docs/notary/gateway.md describes", p.Spec)
	case chosen.Name == "":
		return chosen, fmt.Errorf("the record has no MCP server named %q: set bin to one of %s", p.Bin, names)
	case p.Bin == "" && len(servers) > 1:
		return chosen, fmt.Errorf("%s has several MCP servers: set bin to one of %s", p.Spec, names)
	}
	return chosen, nil
}
