package record

import (
	"crypto/ed25519"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/secure-systems-lab/go-securesystemslib/dsse"
)

func sign(t *testing.T, ring *Ring) Claim {
	t.Helper()
	signed, err := ring.Sign(Facts{Issuer: "us", Findings: Findings{ContentSHA256: "abc123", Verdict: Approved}})
	if err != nil {
		t.Fatal(err)
	}
	return Claim{Payload: signed.Attestation.Payload, Signature: signed.Attestation.Signature}
}

func TestKeyIDIsKenweas(t *testing.T) {
	public, _ := base64.StdEncoding.DecodeString("HViwSxydRCtzGNpfUQ+Q1zM7Cc4M4li/rlJ2VU8DZmU=")
	if id := keyID(public); id != "322a2536e0d5ec8e" {
		t.Errorf("keyID = %s", id)
	}
}

func TestEveryChangedByteFails(t *testing.T) {
	ring := NewRing()
	good, lists := sign(t, ring), []KeyList{ring.Public("us")}
	if v := Verify(good, lists); !v.Valid || v.KeyIssuer != "us" || string(v.Facts) != good.Payload || v.MatchesContentSHA256 != nil {
		t.Fatalf("%+v", v)
	}
	flip := func(text string, i int) string { return text[:i] + string(text[i]^1) + text[i+1:] }
	for i := range good.Payload {
		if v := Verify(Claim{Payload: flip(good.Payload, i), Signature: good.Signature}, lists); v.Valid || v.Reason == "" || v.Facts != nil {
			t.Errorf("payload byte %d: %+v", i, v)
		}
	}
	for i := range good.Signature {
		if Verify(Claim{Payload: good.Payload, Signature: flip(good.Signature, i)}, lists).Valid {
			t.Errorf("signature byte %d does not count", i)
		}
	}
	const pasted = " sha256:abc123\n"
	for hash, want := range map[string]bool{"ABC123": true, pasted: true, "abc124": false} {
		good.ContentSHA256 = hash
		if got := *Verify(good, lists).MatchesContentSHA256; got != want {
			t.Errorf("%q matches: %v", hash, got)
		}
	}
}

func TestEnvelopeSignatureIsInvalidForAPayload(t *testing.T) {
	ring := NewRing()
	signed, _ := ring.Sign(Facts{})
	statement, _ := signed.Envelope.DecodeB64Payload()
	claim := Claim{Payload: string(dsse.PAE(signed.Envelope.PayloadType, statement)), Signature: signed.Envelope.Signatures[0].Sig}
	if Verify(claim, []KeyList{ring.Public("us")}).Valid {
		t.Error("the envelope's signature verified")
	}
}

func TestEveryCopyInAReplyIsConfirmed(t *testing.T) {
	ring := NewRing()
	claim := sign(t, ring)
	result := func(verdict Verdict) string {
		return fmt.Sprintf(`{"verdict":%q,"signedAttestation":{"payload":%q,"signature":%q}}`, verdict, claim.Payload, claim.Signature)
	}
	for verdicts, want := range map[[2]Verdict]bool{{Approved, Approved}: true, {Rejected, Approved}: false, {Approved, Rejected}: false} {
		saved, err := ParseSaved(fmt.Appendf(nil, `{"result":{"content":[{"text":%q}],"structuredContent":%s}}`, result(verdicts[0]), result(verdicts[1])))
		if v := saved.Confirm(Verify(saved.Claim, []KeyList{ring.Public("us")})); err != nil || v.Valid != want {
			t.Errorf("%v: %+v, %v", verdicts, v, err)
		}
	}
}

func TestAPayloadThatNamesNoKeyIsTriedWithAll(t *testing.T) {
	ring := NewRing()
	const payload = `{"issuer":"old"}`
	claim := Claim{Payload: payload, Signature: base64.StdEncoding.EncodeToString(ed25519.Sign(ed25519.NewKeyFromSeed(ring.active().Seed), []byte(payload)))}
	ring.Rotate()
	if v := Verify(claim, []KeyList{NewRing().Public("other"), ring.Public("us")}); !v.Valid || v.KeyStatus != Retired || v.KeyIssuer != "us" {
		t.Errorf("%+v", v)
	}
}

func TestKeyFileLifecycle(t *testing.T) {
	file := KeyFile(filepath.Join(t.TempDir(), "new", "keys.json"))
	ring := NewRing()
	if err := file.Create(ring); err != nil {
		t.Fatal(err)
	}
	if err := file.Create(NewRing()); !errors.Is(err, fs.ErrExist) {
		t.Errorf("a second Create: %v", err)
	}
	first, id := sign(t, ring), ring.Active().KeyID

	var rotations sync.WaitGroup
	for range 5 {
		rotations.Go(func() { _ = file.Change(func(r *Ring) error { r.Rotate(); return nil }) })
	}
	rotations.Wait()
	ring, _ = file.Read()
	if v := Verify(first, []KeyList{ring.Public("us")}); len(ring.Keys) != 6 || !v.Valid || v.KeyStatus != Retired {
		t.Errorf("after five rotations: %d keys, %+v", len(ring.Keys), v)
	}

	active := ring.Active().KeyID
	for _, revoked := range []string{id, active} {
		if err := file.Change(func(r *Ring) error { return r.Revoke(revoked, "leaked") }); err != nil {
			t.Fatal(err)
		}
	}
	ring, _ = file.Read()
	if v := Verify(first, []KeyList{ring.Public("us")}); v.Valid || v.KeyStatus != Revoked || !strings.Contains(v.Reason, "leaked") || ring.Active().KeyID == active {
		t.Errorf("after revoking: %+v", v)
	}
	saved, _ := os.ReadFile(string(file))
	if info, _ := os.Stat(string(file)); info.Mode().Perm() != 0o600 || strings.Count(string(saved), "privateSeed") != 1 {
		t.Errorf("mode %v, content %s", info.Mode(), saved)
	}
}

func TestBadKeyFiles(t *testing.T) {
	good, _ := json.Marshal(NewRing())
	if _, err := ParseRing([]byte("\ufeff" + string(good) + "\r\n")); err != nil {
		t.Error(err)
	}
	for text, want := range map[string]string{
		"": "neither",
		strings.Replace(string(good), `"format":1`, `"format":2`, 1):     "upgrade",
		strings.Replace(string(good), `"active"`, `"retired"`, 1):        "0 active",
		strings.Replace(string(good), `"active"`, `"Revoked"`, 1):        "status",
		strings.Replace(string(good), `privateSeedBase64`, `missing`, 1): "private half",
		NewRing().Active().PEM():                                         "private key",
	} {
		if _, err := ParseRing([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestTrustInOtherIssuers(t *testing.T) {
	filed, served := NewRing(), NewRing()
	file := filepath.Join(t.TempDir(), "list.json")
	save := func() {
		data, _ := json.Marshal(filed.Public("filed"))
		_ = os.WriteFile(file, data, 0o600)
	}
	save()
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/keys" {
			_ = json.MarshalWrite(w, served.Public("served"))
		}
	}))
	defer server.Close()
	trust, err := NewTrust([]string{server.URL + "/broken", file, server.URL + "/keys"})
	if err != nil {
		t.Fatal(err)
	}
	trust.client.Transport = server.Client().Transport

	for issuer, ring := range map[string]*Ring{"filed": filed, "served": served} {
		if v, listErr := trust.Verify(t.Context(), sign(t, ring)); !v.Valid || v.KeyIssuer != issuer || listErr == nil {
			t.Errorf("%s: %+v, %v", issuer, v, listErr)
		}
	}
	if v, _ := trust.Verify(t.Context(), sign(t, NewRing())); v.Valid || !strings.Contains(v.Reason, "could not be read") {
		t.Errorf("an untrusted key: %+v", v)
	}
	claim := sign(t, filed)
	_ = filed.Revoke(filed.Active().KeyID, "")
	save()
	if v, _ := trust.Verify(t.Context(), claim); v.KeyStatus != Revoked {
		t.Errorf("after the file changed: %+v", v)
	}
	if _, err := NewTrust([]string{"http://127.0.0.1/keys"}); err == nil {
		t.Error("trusted plain http")
	}
}
