package pypi

import (
	"github.com/go-json-experiment/json"
	"github.com/pelletier/go-toml/v2"
)

// decodeTOML fills v by its JSON names. go-toml alone ignores a key's case, so a file could show the notary one value and Python another.
func decodeTOML(data []byte, v any) error {
	var tree any
	if err := toml.Unmarshal(data, &tree); err != nil {
		return err
	}
	text, err := json.Marshal(tree)
	if err != nil {
		return err
	}
	return json.Unmarshal(text, v)
}
