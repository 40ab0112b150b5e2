package install

import (
	"crypto"
	_ "crypto/sha1" // each of these registers a hash that an integrity value may name
	_ "crypto/sha256"
	_ "crypto/sha512"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"io"
	"os"
	"slices"
	"strings"
)

// The reasons for which an archive fails [Verify].
var (
	ErrIntegrity  = errors.New("the archive does not match its integrity hash")
	ErrNoHash     = errors.New("there is no hash to verify the archive by")
	ErrUnreadable = errors.New("the stored archive could not be read back")
)

// Integrity writes a digest in hex as Subresource Integrity does. It is empty if the digest is not hex.
func Integrity(algorithm, hexDigest string) string {
	sum, err := hex.DecodeString(hexDigest)
	if err != nil || len(sum) == 0 {
		return ""
	}
	return algorithm + "-" + base64.StdEncoding.EncodeToString(sum)
}

// Verify checks that a file has one of the digests of the strongest algorithm in integrity.
func Verify(path, integrity string) error {
	algorithm, digests := strongest(integrity)
	if len(digests) == 0 {
		return ErrNoHash
	}
	file, err := os.Open(path)
	if err != nil {
		return ErrUnreadable
	}
	defer file.Close()
	hash := algorithm.New()
	if _, err := io.Copy(hash, file); err != nil {
		return ErrUnreadable
	}
	if !slices.Contains(digests, base64.RawStdEncoding.EncodeToString(hash.Sum(nil))) {
		return ErrIntegrity
	}
	return nil
}

// strongest returns the unpadded digests of the best algorithm that integrity names.
func strongest(integrity string) (best crypto.Hash, digests []string) {
	// crypto numbers these in order of strength.
	known := map[string]crypto.Hash{"sha1": crypto.SHA1, "sha256": crypto.SHA256, "sha384": crypto.SHA384, "sha512": crypto.SHA512}
	for entry := range strings.FieldsSeq(integrity) {
		entry, _, _ = strings.Cut(entry, "?")
		name, digest, _ := strings.Cut(entry, "-")
		algorithm, ok := known[name]
		if algorithm > best {
			best, digests = algorithm, nil
		}
		if ok && algorithm == best {
			digests = append(digests, strings.TrimRight(digest, "="))
		}
	}
	return best, digests
}
