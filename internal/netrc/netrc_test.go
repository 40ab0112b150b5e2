package netrc

import "testing"

func TestFind(t *testing.T) {
	const file = "\ufeff# machine a.example login old password old\r\n" +
		"machine A.example\r\n  login me\r\n  password p#1\r\n" +
		"macdef init\nmachine b.example login macro\n\n" +
		`machine b.example login machine password "two \"words\"" machine b.example login second` + "\n" +
		"machine c.example login token\ndefault login anyone password anything\n"
	for host, want := range map[string]string{"a.example": "me:p#1", "b.example": `machine:two "words"`, "c.example": "token:", "d.example": ":"} {
		if user, password := Find([]byte(file), host); user+":"+password != want {
			t.Errorf("%s: got %s:%s, want %s", host, user, password, want)
		}
	}
}
