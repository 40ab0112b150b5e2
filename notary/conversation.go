package notary

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"slices"
	"strconv"
	"syscall"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/catalog/lockfile"
	"mcpgate/internal/printable"
	"mcpgate/mcpcore"
	"mcpgate/mcpcore/client"
	"mcpgate/notary/record"
	"mcpgate/sandbox"
)

// How long a command may be idle before the next thing is done to it. Time in which it works does not count.
const (
	watchTime  = 2 * time.Second        // with its input open, as long as an import gets
	answerTime = 5 * time.Second        // for an answer, once it is known to be a server
	closeTime  = time.Second            // after its input is closed
	signalTime = 300 * time.Millisecond // after SIGTERM
)

const (
	maxStdoutBytes = mcpcore.MaxAnswerBytes // which the gateway allows a list too
	maxLogBytes    = 2 << 10
	maxRequests    = 1000
	maxTools       = 2000
	maxNameBytes   = 256
)

// A conversation is one start of a command. It takes the command for an MCP server, lists its tools if it
// is one, and then ends it as a client would: by closing its input, and then with signals.
type conversation struct {
	version mcpcore.Version // to ask for

	reply   sandbox.Reply // to the current turn
	idle    time.Duration // since the last request, or step towards its end
	ending  ending
	lastID  int
	pending string // the method that awaits its answer
	partial []byte // a line that has not ended
	bytes   int
	pages   lockfile.DigestSet // of the list that is being read

	answered bool // it has sent a JSON-RPC response, if only an error
	server   record.Server
	tools    lockfile.DigestSet // nil unless the latest list is whole
	problem  string             // why it is not
	hidden   hiddenTexts
	log      []byte // the start of what it printed, apart from messages
}

// An ending is how far a conversation has gone in ending its command.
type ending int

const (
	inputOpen ending = iota
	inputClosed
	terminated
	killed
)

func (c *conversation) isServer() bool { return c.server.ProtocolVersion != "" }
func (c *conversation) flooded() bool  { return c.bytes > maxStdoutBytes }

func (c *conversation) note(text []byte) {
	c.log = append(c.log, text[:min(len(text), maxLogBytes-len(c.log))]...)
}

// finish frees a last line that never ended, which may be large.
func (c *conversation) finish() {
	c.note(c.partial)
	c.partial = nil
}

// printed is the start of the command's standard output, without its messages.
func (c *conversation) printed() string {
	c.finish()
	text := c.log
	if len(text) > 0 && !bytes.HasSuffix(text, []byte("\n")) {
		text = append(text, '\n')
	}
	return string(bytes.ToValidUTF8(text, []byte("?")))
}

func (c *conversation) take(turn sandbox.Turn) sandbox.Reply {
	c.reply = sandbox.Reply{}
	switch {
	case c.lastID == 0:
		c.greet()
	case turn.Idle:
		c.idle += sandbox.IdleInterval
		if c.idle >= c.patience() {
			c.end(c.ending + 1)
		}
	default:
		c.read(turn.Output)
	}
	return c.reply
}

func (c *conversation) patience() time.Duration {
	switch {
	case c.ending == inputClosed:
		return closeTime
	case c.ending != inputOpen:
		return signalTime
	case c.answered && c.pending != "":
		return answerTime
	case c.answered && !c.isServer() && c.version.Modern(): // its first start was watched for long enough
		return 0
	}
	return watchTime
}

func (c *conversation) end(how ending) {
	c.ending, c.idle = min(how, killed), 0
	switch c.ending {
	case inputClosed:
		c.reply.CloseInput = true
	case terminated:
		c.reply.Signal = syscall.SIGTERM
	default:
		c.reply.Signal = syscall.SIGKILL
	}
}

func (c *conversation) read(output []byte) {
	c.bytes += len(output)
	if c.flooded() {
		c.end(killed)
		return
	}
	for part := range bytes.Lines(output) {
		c.partial = append(c.partial, part...)
		if !bytes.HasSuffix(part, []byte("\n")) {
			return
		}
		line := jsontext.Value(c.partial)
		c.partial = nil
		if line.Kind() == '{' && line.IsValid(mcpcore.Lenient...) && client.Member(line, "jsonrpc") != nil {
			c.handle(line)
		} else {
			c.note(line)
		}
	}
}

// handle treats a server's own requests as the gateway does, so that both are shown the same tools.
func (c *conversation) handle(message jsontext.Value) {
	id, method := client.Member(message, "id"), client.Text(message, "method")
	switch {
	case method == "notifications/tools/list_changed" && c.isServer() && c.ending == inputOpen:
		c.listTools(nil)
	case method == mcpcore.MethodInitialize: // a program such as cat repeats its input
	case method == mcpcore.MethodPing && id != nil:
		c.send(id, "result", []byte("{}"))
	case method != "" && id != nil:
		c.send(id, "error", []byte(`{"code":-32601,"message":"Method not found"}`))
	case method == "" && c.pending != "" && client.Text(message, "id") == strconv.Itoa(c.lastID):
		asked := c.pending
		c.answered, c.pending, c.idle = true, "", 0
		if asked == mcpcore.MethodListTools {
			c.readPage(message)
		} else {
			c.readGreeting(client.Member(message, "result"))
		}
	}
}

func (c *conversation) send(id jsontext.Value, member string, value []byte) {
	var message mcpcore.Object
	message.Add("jsonrpc", []byte(`"2.0"`))
	message.Add("id", id)
	message.Add(member, value)
	c.write(message.JSON())
}

func (c *conversation) write(message []byte) {
	c.reply.Input = append(append(c.reply.Input, message...), '\n')
}

func (c *conversation) request(method string, cursor *string) {
	c.lastID++
	c.pending, c.idle = method, 0
	c.write(client.Request(c.version, c.lastID, method, cursor))
}

func (c *conversation) greet() {
	if c.version.Modern() {
		c.request(mcpcore.MethodDiscover, nil)
	} else {
		c.request(mcpcore.MethodInitialize, nil)
	}
}

func (c *conversation) readGreeting(result jsontext.Value) {
	version, info := client.Text(result, "protocolVersion"), client.Member(result, "serverInfo")
	if c.version.Modern() {
		version, info = "", client.Member(result, "_meta", "io.modelcontextprotocol/serverInfo")
		if client.Supports(result, c.version) {
			version = string(c.version)
		}
	}
	if version == "" {
		return
	}
	c.server = record.Server{Name: shortName(client.Text(info, "name")), Version: shortName(client.Text(info, "version")), ProtocolVersion: shortName(version)}
	if instructions := client.Text(result, "instructions"); instructions != "" {
		digest := sha256.Sum256([]byte(instructions))
		c.server.InstructionsDigest = hex.EncodeToString(digest[:])
	}
	c.hidden.search("", result)
	if !c.version.Modern() {
		c.write([]byte(client.Initialized))
	}
	c.listTools(nil)
}

// listTools asks for a page, which is the first if cursor is nil.
func (c *conversation) listTools(cursor *string) {
	if cursor == nil {
		c.tools, c.pages = nil, lockfile.DigestSet{}
	}
	if c.lastID >= maxRequests {
		c.pending, c.problem = "", "its list never ends, or never stops changing"
		return
	}
	c.problem = "it did not answer tools/list"
	c.request(mcpcore.MethodListTools, cursor)
}

func (c *conversation) readPage(response jsontext.Value) {
	const methodNotFound = "-32601"
	if client.Text(response, "error", "code") == methodNotFound && len(c.pages) == 0 { // it has only prompts or resources
		c.tools = c.pages
		return
	}
	tools := client.Member(response, "result", "tools")
	if tools.Kind() != '[' && tools.Kind() != 'n' {
		c.problem = "its answer to tools/list is an error, or no list"
		return
	}
	for tool := range mcpcore.Items(tools) {
		name, digest := lockfile.DigestOf(tool)
		c.hidden.search(name, tool)
		c.pages.Add(name, digest)
		switch {
		case name == "" || len(name) > maxNameBytes || c.pages[name] != digest:
			c.problem = "a definition is malformed, or shares its name with another"
			return
		case len(c.pages) > maxTools:
			c.problem = "it has over " + strconv.Itoa(maxTools) + " tools"
			return
		}
	}
	// Only the modern version counts "" as a cursor.
	cursor := client.Text(response, "result", "nextCursor")
	if cursor != "" || c.version.Modern() && client.Member(response, "result", "nextCursor").Kind() == '"' {
		c.listTools(&cursor)
	} else {
		c.tools = c.pages
	}
}

func (c *conversation) signedTools() (tools []record.Tool) {
	for _, name := range slices.Sorted(maps.Keys(c.tools)) {
		digest := c.tools[name]
		tools = append(tools, record.Tool{Name: printable.Escape(name), Digest: hex.EncodeToString(digest[:])})
	}
	return tools
}

func shortName(name string) string { return printable.Cut(printable.Escape(name), maxNameBytes) }
