package claim

import (
	"net/mail"
	"strings"
	"testing"
)

var typedAddresses = map[string]string{
	"  jane@example.com\r\n":               "jane@example.com",
	"Jane.Doe+mcp@Example.COM.":            "Jane.Doe+mcp@example.com",
	"jane @ example.com":                   "jane@example.com",
	`"Doe, Jane" <jane@example.com>;`:      "jane@example.com",
	"Doe, Jane <mailto:jane@example.com>":  "jane@example.com",
	"\u202ajane@example.com\u202c\u200b":   "jane@example.com",
	"o'brien@example.co.uk":                "o'brien@example.co.uk",
	"jörg@Straße.example":                  "jörg@xn--strae-oqa.example",
	"ｔａｒｏ＠例え。テスト":                          "taro@xn--r8jz45g.xn--zckzah",
	"":                                     "such as name@example.com",
	"jane.example.com":                     "such as name@example.com",
	"jane@example":                         "after the @",
	"jane@example,com":                     "after the @",
	"jane@example..com":                    "after the @",
	"jane@127.0.0.1":                       "after the @",
	"jane@[127.0.0.1]":                     "after the @",
	"jane@exam\u202eple.com":               "after the @",
	"jane@example.com\r\nSubject: hello":   "after the @",
	"jane@example.com\r\nBcc: b@b.example": "only one",
	"A <a@example.com>, B <b@example.com>": "only one",
	"jane doe@example.com":                 "before the @",
	"jane..doe@example.com":                "before the @",
	"b%other.example@example.com":          "before the @",
	"\xff\x00@example.com":                 "before the @",
	strings.Repeat("a", 65) + "@a.example": "too long",
}

func TestAddressesAsPeopleTypeThem(t *testing.T) {
	for typed, want := range typedAddresses {
		if address, problem := readAddress(typed); address != want && !strings.Contains(problem, want) {
			t.Errorf("%q gives %q and %q, want %q", typed, address, problem, want)
		}
	}
}

func FuzzAnAddressIsOneRecipient(f *testing.F) {
	for typed := range typedAddresses {
		f.Add(typed)
	}
	f.Fuzz(func(t *testing.T, typed string) {
		address, problem := readAddress(typed)
		if problem != "" {
			return
		}
		if list, err := mail.ParseAddressList(address); err != nil || len(list) != 1 || *list[0] != (mail.Address{Address: address}) {
			t.Errorf("%q gives %q, which a mail reads as %v (%v)", typed, address, list, err)
		}
	})
}
