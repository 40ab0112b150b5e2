package diff

import (
	"os"
	"slices"
	"strings"

	"mcpgate/catalog/lockfile"
	"mcpgate/internal/packaged"
	"mcpgate/internal/review"
)

func judgePackage(s scope, before, after any) {
	s.show(Looser, "the gateway runs other code", before, after)
}

var judgeRecord = toggle(
	withoutValues(Review, "the file now decides the dependencies and the tools, in place of the gateway's own check"),
	withoutValues(Review, "the gateway's own check now decides the dependencies and the tools, and replicas do not run it"))

// compareRecords compares what two records of a source's package sign. It has no keys to verify them with.
func (s scope) compareRecords(before, after *packaged.Package) {
	if before == nil || after == nil || before.RecordFile == "" || after.RecordFile == "" {
		return
	}
	oldFile, _ := os.Stat(before.RecordFile) // This is nil for a file that is absent, and SameFile is then false.
	nowFile, _ := os.Stat(after.RecordFile)
	if os.SameFile(oldFile, nowFile) {
		s.report.caveat("Both configs read the same %s, so no edit of it shows. To see those, keep the old config in a folder with its own records.", after.RecordFile)
	}
	at := s.in("mcp.record")
	old, oldErr := before.ReadRecord()
	now, err := after.ReadRecord()
	switch {
	case err != nil && oldErr == nil:
		at.add(Breaking, "the package no longer runs: %v", err)
		return
	case oldErr != nil && err == nil:
		at.add(Review, "the old record could not be used, so the two were not compared")
		return
	case err != nil:
		s.report.caveat("The package does not run under either config: %v.", err)
		return
	}

	if old.KeyID != now.KeyID {
		at.show(Review, "is signed by another key, which the gateway must trust", old.KeyID, now.KeyID)
	}
	if was, is := archivesOnlyIn(old, now), archivesOnlyIn(now, old); was != "" || is != "" {
		at.show(Looser, "other archives are installed", was, is)
	}
	if old.Signed.Instructions != now.Signed.Instructions {
		s.in("instructions").add(Review, "changed")
	}
	for _, name := range review.Keys(old.Signed.Tools, now.Signed.Tools) {
		s.tool = name
		switch was, is := old.Signed.Tools[name], now.Signed.Tools[name]; {
		case is == lockfile.Digest{}:
			s.add(Breaking, "is no longer signed")
		case was == lockfile.Digest{}:
			s.add(Review, "is now signed")
		case was != is:
			s.add(Review, "is signed with another definition")
		}
	}
}

// archivesOnlyIn names the archives whose bytes one record has, and the other lacks.
func archivesOnlyIn(r, other *packaged.Record) string {
	shared := map[string]bool{}
	for _, pin := range other.Installed {
		shared[pin.Integrity] = true
	}
	var names []string
	for _, pin := range r.Installed {
		if !shared[pin.Integrity] {
			names = append(names, pin.Name+"@"+pin.Version)
		}
	}
	slices.Sort(names)
	return strings.Join(slices.Compact(names), ", ")
}
