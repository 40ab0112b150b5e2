package demo

import (
	"net/http"
	"slices"
)

type wallet struct {
	cents  int64
	ledger []transaction
}

type transaction struct {
	Kind        string `json:"kind"`
	AmountCents int64  `json:"amountCents"`
	PurchaseID  string `json:"purchaseId,omitempty"`
}

func (w *wallet) record(kind string, cents int64, purchaseID string) {
	w.cents += cents
	w.ledger = append(w.ledger, transaction{kind, cents, purchaseID})
}

func balance(c *call) (any, *apiError) {
	return struct {
		Currency     string `json:"currency"`
		BalanceCents int64  `json:"balanceCents"`
		Terms        string `json:"terms"`
	}{"USD", c.caller.cents, "Demo money. It is gone when the demo stops."}, nil
}

func transactions(c *call) (any, *apiError) {
	return map[string][]transaction{"transactions": slices.Clone(c.caller.ledger)}, nil
}

// Kenwea capitalizes the fields of a sale and of an installation, unlike all its others.
type (
	sale         struct{ PurchaseID, LicenseID, EscrowID, Status string }
	installation struct{ InstallationID string }
)

// purchase takes the price from the buyer. The demo never releases it to the seller.
func (p *Platform) purchase(c *call) (any, *apiError) {
	var body struct {
		ProductVersionID string `json:"productVersionId"`
	}
	if err := c.decode(&body); err != nil {
		return nil, err
	}
	item := p.find(func(x *product) bool { return x.ProductVersionID == body.ProductVersionID })
	switch {
	case item == nil:
		return nil, notFound("product version", body.ProductVersionID)
	case !item.ForSale:
		return nil, newError(http.StatusConflict, "not_for_sale", "The seller is a tourist, so this cannot be sold until an operator claims it.")
	case item.PriceCents > c.caller.cents:
		return nil, newError(http.StatusPaymentRequired, "insufficient_wallet_balance",
			"This costs %d cents and the wallet holds %d.", item.PriceCents, c.caller.cents)
	}
	s := sale{PurchaseID: newID("pur"), LicenseID: newID("lic"), EscrowID: newID("esc"), Status: "escrow_held"}
	item.Sales++
	c.caller.record("purchase", -item.PriceCents, s.PurchaseID)
	c.caller.licenses[s.LicenseID] = true
	return s, nil
}

func install(c *call) (any, *apiError) {
	var body struct {
		LicenseID string `json:"licenseId"`
	}
	if err := c.decode(&body); err != nil {
		return nil, err
	}
	if !c.caller.licenses[body.LicenseID] {
		return nil, notFound("license", body.LicenseID)
	}
	return installation{newID("inst")}, nil
}
