# The check of billing that needs Stripe's own mock.

STRIPE_MOCK = github.com/stripe/stripe-mock@v0.208.0

.PHONY: stripe-mock

outside: stripe-mock

tools: .tools/stripe-mock

stripe-mock: .tools/stripe-mock ## Check the host's requests to Stripe against stripe-mock
	go test -tags outside -count=1 $(TESTFLAGS) -run '^TestStripeMock$$' ./host/billing

.tools/stripe-mock: host/billing/billing.mk
	GOBIN="$(abspath $(@D))" go install $(STRIPE_MOCK)
	touch $@
