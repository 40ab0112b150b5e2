package approval

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"encoding/hex"
	"net/http"
	"net/url"
	"strings"
	"time"
)

// A session carries an approver's key from signing in to deciding on one request, so
// that the key can be checked again. The form holds the key, encrypted under a random
// secret in a cookie. So neither is of use alone, another site has neither, and any replica can read both.
const sessionLifetime = 30 * time.Minute

// startSession returns the form's field, and the Set-Cookie header.
func (s *Service) startSession(r *Request, key string) (field, cookie string) {
	secret := rand.Text()
	plain := append(binary.BigEndian.AppendUint64(nil, uint64(time.Now().Add(sessionLifetime).Unix())), key...)
	sealed := sessionCipher(secret).Seal(nil, nil, plain, []byte(r.ID))
	return base64.RawURLEncoding.EncodeToString(sealed), s.sessionCookie(r, secret, int(sessionLifetime.Seconds()))
}

// endSession returns the Set-Cookie header.
func (s *Service) endSession(r *Request) string { return s.sessionCookie(r, "", -1) }

// sessionKey returns the key in a form's field, or "".
func sessionKey(r *Request, field string) string {
	browser := http.Request{Header: http.Header{}}
	for _, h := range r.Headers {
		if h.Name == "cookie" {
			browser.Header.Add("Cookie", h.Value)
		}
	}
	sealed, _ := base64.RawURLEncoding.DecodeString(field) // A damaged field does not decrypt.
	for _, cookie := range browser.CookiesNamed(cookieName(r.ID)) {
		plain, err := sessionCipher(cookie.Value).Open(nil, nil, sealed, []byte(r.ID))
		if err == nil && len(plain) > 8 && time.Now().Unix() < int64(binary.BigEndian.Uint64(plain)) {
			return string(plain[8:])
		}
	}
	return ""
}

// sessionCookie has no path, so that the browser picks one that is right behind any proxy.
func (s *Service) sessionCookie(r *Request, value string, maxAge int) string {
	cookie := http.Cookie{
		Name: cookieName(r.ID), Value: value, MaxAge: maxAge,
		HttpOnly: true, SameSite: http.SameSiteStrictMode, Secure: strings.HasPrefix(s.baseURL(r.Headers), "https:"),
	}
	return cookie.String()
}

// cookieName differs for each request, so that several can be open at once.
func cookieName(id string) string {
	sum := sha256.Sum256([]byte(id))
	return "mcpgate-approval-" + hex.EncodeToString(sum[:4])
}

func sessionCipher(secret string) cipher.AEAD {
	// Neither call fails with a 32-byte key.
	key := sha256.Sum256([]byte(secret))
	block, _ := aes.NewCipher(key[:])
	aead, _ := cipher.NewGCMWithRandomNonce(block)
	return aead
}

// fromAnotherSite reports whether a browser says that another origin sent the form. Over
// plain HTTP it may say nothing, and then the session alone keeps other sites out.
func (s *Service) fromAnotherSite(r *Request) bool {
	if site := r.Headers.Get("sec-fetch-site"); site != "" {
		return site != "same-origin" && site != "none"
	}
	origin := r.Headers.Get("origin")
	if origin == "" || origin == "null" { // which is what a page with no referrer sends
		return false
	}
	u, err := url.Parse(origin)
	return err != nil || u.Host != hostOf(r.Headers) && !strings.HasPrefix(s.URL+"/", origin+"/")
}
