// Package scan looks through a package's text for leaked secrets and for a few
// commands that legitimate packages do not need.
//
// A hit changes a verdict, so each rule prefers false negatives to false positives.
package scan

import (
	"bytes"
	"errors"
	"io"
	"path"
	"slices"
	"strings"
	"sync"
)

const (
	maxHits     = 50 // of each kind
	windowBytes = 256 << 10
	// contextBytes is how far a rule may look on either side of its literal.
	contextBytes = 512
)

// Hit says where a rule matched. It never holds the text that matched.
type Hit struct {
	Rule string `json:"rule"`
	File string `json:"file"`
	Line int    `json:"line"`
}

// Findings collects hits: the first of each rule in each file. The zero value is ready to use.
type Findings struct {
	Secrets, Dangers []Hit
	Truncated        bool // there were more hits than are kept, or too many near misses to examine

	spent effort
}

var windows = sync.Pool{New: func() any { return new([windowBytes]byte) }}

// File scans a file of any size in constant memory. Tokens count in every file, private
// keys outside samples, and dangers only in code. The only errors are those of reading content.
func (f *Findings) File(name string, content io.Reader) error {
	buffer := windows.Get().(*[windowBytes]byte)
	defer windows.Put(buffer)
	w := window{file: name, line: 1}
	var code bool
	isSample := sampleFile.MatchString(name)
	for {
		n, err := io.ReadFull(content, buffer[len(w.text):])
		last := errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
		if err != nil && !last {
			return err
		}
		w.text = buffer[:len(w.text)+n]
		if w.from == 0 {
			code = isCode(name, w.text)
		}
		w.to = len(w.text)
		if !last {
			w.to -= contextBytes
		}
		f.apply(&f.Secrets, tokenRules, w)
		if !isSample {
			f.apply(&f.Secrets, keyRules, w)
		}
		if code {
			f.apply(&f.Dangers, dangerRules, w)
		}
		if last {
			return nil
		}
		w.line += bytes.Count(w.text[:w.to-contextBytes], []byte("\n"))
		w.text = buffer[:copy(buffer[:], w.text[w.to-contextBytes:])]
		w.from = contextBytes
	}
}

// Command scans an install script. Its hits carry name as their file.
func (f *Findings) Command(name, command string) {
	w := window{file: name, line: 1, text: []byte(command), to: len(command)}
	f.apply(&f.Secrets, slices.Concat(tokenRules, keyRules), w)
	f.apply(&f.Dangers, dangerRules, w)
}

// window is a part of a file. Literals are sought in text[from:to]; the rest is their context.
type window struct {
	file     string
	line     int // of text[0]
	text     []byte
	from, to int
}

func (f *Findings) apply(hits *[]Hit, rules []rule, w window) {
	for _, r := range rules {
		if slices.ContainsFunc(*hits, func(h Hit) bool { return h.Rule == r.name && h.File == w.file }) {
			continue
		}
		switch at, found := r.find(w, &f.spent); {
		case f.spent > maxEffort:
			f.Truncated = true
			return
		case !found:
		case len(*hits) == maxHits:
			f.Truncated = true
		default:
			*hits = append(*hits, Hit{Rule: r.name, File: w.file, Line: w.line + bytes.Count(w.text[:at], []byte("\n"))})
		}
	}
}

var codeExtensions = strings.Fields(".js .cjs .mjs .jsx .ts .cts .mts .tsx .py .sh .bash .zsh .rb .pl .php .ps1 .bat .cmd .gyp .gypi")

func isCode(name string, start []byte) bool {
	if strings.HasSuffix(name, ".d.ts") {
		return false
	}
	return bytes.HasPrefix(start, []byte("#!")) || slices.Contains(codeExtensions, strings.ToLower(path.Ext(name)))
}
