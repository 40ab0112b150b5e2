// Package replicas tests what must hold across several gateways that share a
// real Redis, while their parts fail.
package replicas
