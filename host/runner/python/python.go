// Package python has the programs of workers that are written in Python. They need Python 3.9 or later.
package python

import (
	"embed"
	"fmt"
	"strings"

	"mcpgate/sandbox"
)

//go:embed *.py mcphost/*.py
var files embed.FS

// Spec returns a worker that runs source as its main module, and can import _wire.
func Spec(source string) sandbox.WorkerSpec { return spec(source, "_wire.py") }

// ToolSpec returns the worker of the python kind.
func ToolSpec() sandbox.WorkerSpec {
	return spec(read("tool.py"), "_wire.py", "_errors.py", "_schema.py", "_inspect.py",
		"mcphost/_operation.py", "mcphost/docs.py", "mcphost/msg.py", "mcphost/state.py", "mcphost/table.py", "mcphost/__init__.py")
}

// spec passes the code in a variable, so there are no files to keep for as long as the runner lives.
// Each module may import only those before it.
func spec(main string, modules ...string) sandbox.WorkerSpec {
	var program strings.Builder
	program.WriteString(read("bootstrap.py"))
	for _, file := range modules {
		name := strings.NewReplacer("/__init__.py", "", ".py", "", "/", ".").Replace(file)
		fmt.Fprintf(&program, "install(%q, %q)\n", name, read(file))
	}
	fmt.Fprintf(&program, "install('__main__', %q)\n", main)
	return sandbox.WorkerSpec{
		Argv: []string{"python3", "-ISBu", "-Xutf8", "-c", "import os; exec(os.environ.pop('MCPGATE_WORKER'), {})"},
		// Numerical libraries would start a thread for each core, and threads count as processes.
		Env: []string{"MCPGATE_WORKER=" + sandbox.Literal(program.String()), "OPENBLAS_NUM_THREADS=1", "OMP_NUM_THREADS=1"},
	}
}

func read(name string) string {
	text, err := files.ReadFile(name)
	if err != nil {
		panic(err)
	}
	return string(text)
}
