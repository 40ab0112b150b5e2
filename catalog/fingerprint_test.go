package catalog_test

import (
	"fmt"
	"strings"
	"testing"
)

// What is stored depends on these hashes.
func TestFingerprintsNeverChange(t *testing.T) {
	tool := shop(t).Lookup("shop.search")
	a, err := tool.Read([]byte(`{"query":"a","limit":null,"idempotencyKey":"k"}`))
	if err != nil {
		t.Fatal(err)
	}
	write := shop(t).Lookup("shop.order")
	sent, _ := write.ReadAsSent([]byte(`{"n":1e1,"cart":null,"idempotencyKey":"k"}`))
	for want, got := range map[string][32]byte{
		// printf 'arguments\0{"q":"a"}' | sha256sum
		"61aad391680bc96de6c8a2129d4e8ff000ab72c20d7e8b891fc58514b0902672": tool.Fingerprints("shop.search", a).Normalized.Arguments,
		// printf '["shop_order",{"cart":null,"n":10}]' | sha256sum
		"d6050d68563274218a0649eac54ba67f2708199a5d3336104bf3cdd026d2d3a7": write.Fingerprints("shop.order", sent).Sent.Call,
	} {
		if fmt.Sprintf("%x", got) != want {
			t.Errorf("got %x, want %s", got, want)
		}
	}
}

func TestEarlierFingerprintsAreBounded(t *testing.T) {
	var properties, defaults []string
	for n := range 30 {
		properties, defaults = append(properties, fmt.Sprintf("p%d: {}", n)), append(defaults, fmt.Sprintf("p%d: 1", n))
	}
	tool := mustLoad(t, fmt.Sprintf("name: c\ntools: [{name: t, description: d, route: POST /t, input: {type: object, properties: {%s}}, defaults: {%s}}]",
		strings.Join(properties, ", "), strings.Join(defaults, ", "))).Lookup("t")
	for size, most := range map[int]int{1: 2048, 1 << 20: 16} {
		forms := 0
		for range tool.EarlierFingerprints([]byte(`{"note":"` + strings.Repeat("x", size) + `"}`)) {
			forms++
		}
		if forms != most {
			t.Errorf("arguments of %d bytes have %d forms", size, forms)
		}
	}
}
