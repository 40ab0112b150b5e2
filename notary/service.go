package notary

import (
	"errors"
	"io"
	"net/http"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/notary/record"
)

// The paths of the public keys. Envoy forwards them without consulting the gate.
const (
	KeysPath = "/.well-known/kenwea-attestation-keys.json"
	KeyPath  = "/.well-known/kenwea-attestation-key"
)

// An archive's file names need not be UTF-8.
var allowInvalidUTF8 = jsontext.AllowInvalidUTF8(true)

// Handler serves the notary. It has no rate limits, and believes the headers
// that say who is calling, so only the gateway may reach it.
func (n *Notary) Handler() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("POST /public/sandbox/check", n.serveCheck)
	mux.HandleFunc("POST /public/sandbox/verify", n.withKeys(n.serveVerify))
	mux.HandleFunc("GET /public/sandbox/key", n.withKeys(n.servePublicKey))
	mux.HandleFunc("GET "+KeysPath, n.withKeys(func(w http.ResponseWriter, _ *http.Request, ring *record.Ring) {
		setKeyHeaders(w)
		write(w, http.StatusOK, ring.Public(n.keys.Issuer))
	}))
	mux.HandleFunc("GET "+KeyPath, n.withKeys(func(w http.ResponseWriter, _ *http.Request, ring *record.Ring) {
		setKeyHeaders(w)
		w.Header().Set("Content-Type", "application/x-pem-file")
		_, _ = io.WriteString(w, ring.Active().PEM())
	}))
	return mux
}

// setKeyHeaders lets any web page read the keys, and keeps caches from hiding a revocation.
func setKeyHeaders(w http.ResponseWriter) {
	w.Header().Set("Access-Control-Allow-Origin", "*")
	w.Header().Set("Cache-Control", "no-cache")
}

func (n *Notary) serveCheck(w http.ResponseWriter, r *http.Request) {
	var request Request
	if !read(w, r, &request) {
		return
	}
	result, err := n.forCaller(r.Header, request).Check(r.Context(), request, func(string) {})
	switch _, isMistake := errors.AsType[RequestError](err); {
	case isMistake:
		refuse(w, err.Error())
	case err != nil:
		n.fail(w, err)
	default:
		write(w, http.StatusOK, data[Result]{result})
	}
}

func (n *Notary) serveVerify(w http.ResponseWriter, r *http.Request, ring *record.Ring) {
	var claim record.Claim
	if !read(w, r, &claim) {
		return
	}
	v, err := n.trust.Verify(r.Context(), claim, ring.Public(n.keys.Issuer))
	if err != nil {
		n.log.Warn("a trusted key list could not be read", "error", err)
	}
	v.KeysURL = n.publicURL + KeysPath
	write(w, http.StatusOK, data[record.Verification]{v})
}

type publicKey struct {
	KeyID     string       `json:"keyId"`
	Algorithm string       `json:"algorithm"`
	Public    []byte       `json:"publicKeyBase64"`
	PEM       string       `json:"publicKeyPem"`
	KeyURL    string       `json:"keyUrl"`
	KeysURL   string       `json:"keysUrl"`
	Keys      []record.Key `json:"keys"`
}

func (n *Notary) servePublicKey(w http.ResponseWriter, _ *http.Request, ring *record.Ring) {
	key := ring.Active()
	write(w, http.StatusOK, data[publicKey]{publicKey{
		key.KeyID, key.Algorithm, key.Public, key.PEM(), n.publicURL + KeyPath, n.publicURL + KeysPath, ring.Public(n.keys.Issuer).Keys,
	}})
}

func (n *Notary) withKeys(serve func(http.ResponseWriter, *http.Request, *record.Ring)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		ring, err := n.keys.file().Read()
		if err != nil {
			n.fail(w, err)
			return
		}
		serve(w, r, ring)
	}
}

// data and problem are the envelopes of Kenwea's Platform API, with which these routes are compatible.
type data[T any] struct {
	Data T `json:"data"`
}

type problem struct {
	Error struct {
		Code    string `json:"code"`
		Message string `json:"message"`
	} `json:"error"`
}

func read(w http.ResponseWriter, r *http.Request, into any) bool {
	err := json.UnmarshalRead(http.MaxBytesReader(w, r.Body, 2<<20), into)
	if err != nil {
		refuse(w, "the body must be a JSON object, whose members are of the types that the tool lists")
	}
	return err == nil
}

func refuse(w http.ResponseWriter, message string) {
	var p problem
	p.Error.Code, p.Error.Message = "validation_failed", message
	write(w, http.StatusBadRequest, p)
}

func (n *Notary) fail(w http.ResponseWriter, err error) {
	n.log.Error("the notary failed", "error", err)
	var p problem
	p.Error.Code, p.Error.Message = "notary_failed", "the notary failed; its log has the cause"
	write(w, http.StatusInternalServerError, p)
}

func write(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.MarshalWrite(w, body, allowInvalidUTF8) // fails only if the client has gone
}
