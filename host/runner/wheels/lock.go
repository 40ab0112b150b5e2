package wheels

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"

	"mcpgate/host/fault"
	"mcpgate/internal/pip"
)

// A Wheel is one Python package of a locked set. It is stored with a tool's version.
// A set may have a package several times with other hashes, one for each kind of machine.
type Wheel struct {
	Name    string `json:"name"`
	Version string `json:"version"`
	SHA256  string `json:"sha256"`
}

const (
	lockWait = 10 * time.Second // for a slot
	lockTime = 45 * time.Second
	// lockLifetime lets a dry run, a test and the publish that follows them share one resolution.
	lockLifetime = 5 * time.Minute
)

// Lock resolves requirements and their dependencies to wheels, and starts to install them.
func (c *Cache) Lock(ctx context.Context, tenant string, requirements []string) ([]Wheel, error) {
	if len(requirements) == 0 {
		return nil, nil
	}
	wheels, err := c.resolve(ctx, tenant, requirements)
	if cause, ok := errors.AsType[refusal](err); ok {
		return nil, fault.InvalidSpec.Errorf("%s", cause).With("field", "requirements")
	}
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if digest := c.digest(wheels); c.sets[digest] == nil {
		c.startBuild(tenant, digest, wheels)
	}
	return wheels, nil
}

func (c *Cache) resolve(ctx context.Context, tenant string, requirements []string) (wheels []Wheel, err error) {
	arguments := []string{"download", "--dest=wheels"}
	for _, requirement := range requirements {
		if err := CheckRequirement(requirement); err != nil {
			return nil, refusal(err.Error())
		}
		arguments = append(arguments, strings.TrimSpace(requirement))
	}
	key := job{tenant, strings.Join(arguments, "\n")}
	if known, ok := c.locks.Load(key); ok {
		return slices.Clone(known.([]Wheel)), nil
	}
	release, ok := c.locking.acquire(ctx, tenant, lockWait)
	if !ok {
		return nil, fault.ToolBuilding.Errorf("other requirements are being resolved; try again in a few seconds").With("retry_after_ms", retryAfterMS)
	}
	defer release()
	err = c.pip(ctx, lockTime, arguments, nil, func(work *os.Root) error {
		wheels, err = hashWheels(work.FS())
		return err
	})
	if err != nil {
		return nil, err
	}
	c.locks.Store(key, slices.Clone(wheels))
	time.AfterFunc(lockLifetime, func() { c.locks.Delete(key) })
	return wheels, nil
}

func hashWheels(work fs.FS) (wheels []Wheel, err error) {
	files, err := fs.ReadDir(work, "wheels")
	if err != nil {
		return nil, err
	}
	for _, entry := range files {
		parts := strings.Split(entry.Name(), "-")
		if !entry.Type().IsRegular() || !strings.HasSuffix(entry.Name(), ".whl") || len(parts) < 5 {
			return nil, refusal(fmt.Sprintf("%q is needed, and is not a wheel", entry.Name()))
		}
		file, err := work.Open("wheels/" + entry.Name())
		if err != nil {
			return nil, err
		}
		hash := sha256.New()
		_, err = io.Copy(hash, file)
		if err := errors.Join(err, file.Close()); err != nil {
			return nil, err
		}
		wheels = append(wheels, Wheel{pip.Normalize(parts[0]), parts[1], hex.EncodeToString(hash.Sum(nil))})
	}
	return wheels, nil
}

// requirementsFile returns a set as pip reads it. The order of the wheels does not change it.
func requirementsFile(wheels []Wheel) string {
	hashes := make(map[string]string)
	for _, wheel := range slices.SortedFunc(slices.Values(wheels), func(a, b Wheel) int { return cmp.Compare(a.SHA256, b.SHA256) }) {
		hashes[wheel.Name+"=="+wheel.Version] += " --hash=sha256:" + wheel.SHA256
	}
	var lines []string
	for pin, options := range hashes {
		lines = append(lines, pin+options+"\n")
	}
	slices.Sort(lines)
	return strings.Join(lines, "")
}

// check keeps anything but a pin and its hash out of the requirements file.
func (w Wheel) check() error {
	if hash, err := hex.DecodeString(w.SHA256); err != nil || len(hash) != sha256.Size {
		return refusal(fmt.Sprintf("the lock of %q has no SHA-256 hash; publish again", w.Name))
	}
	if err := CheckRequirement(w.Name + "==" + w.Version); err != nil {
		return refusal(err.Error())
	}
	return nil
}
