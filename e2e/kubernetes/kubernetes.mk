# The checks of the Helm chart and the compose file. They need Linux, and no
# cluster or container engine. Their tools are pinned, and installed inside this clone.

KUBE = .tools/kubernetes
KUBE_PACKAGES = kubernetes-helm=4.2.0 kubernetes-server=1.34.3 kubernetes-client=1.34.3 etcd=3.4.16 docker-compose=5.5.1
ENVOY_GATEWAY = github.com/envoyproxy/gateway@v1.9.1
KUBE_CRDS = \
	$(ENVOY_GATEWAY)/charts/gateway-helm/charts/crds/crds/gatewayapi-crds.yaml \
	$(ENVOY_GATEWAY)/charts/gateway-helm/charts/crds/crds/generated/*_{backendtraffic,clienttraffic,envoyextension}policies.yaml \
	istio.io/api@v1.32.2/kubernetes/customresourcedefinitions.gen.yaml \
	github.com/prometheus-operator/prometheus-operator@v0.94.2/example/prometheus-operator-crd/*_{podmonitors,prometheusrules}.yaml \
	github.com/cert-manager/cert-manager@v1.21.3/deploy/crds/cert-manager.io_certificates.yaml
WITH_KUBE = PATH="$(CURDIR)/$(KUBE)/bin:$(CURDIR)/.tools/egctl:$$PATH"

.PHONY: kubernetes envoy-gateway

tools: $(KUBE)/installed

kubernetes: .tools/envoy $(KUBE)/installed ## Check the Helm chart: with a real API server, and its pods as local processes
	$(WITH_KUBE) go test -tags kubernetes -count=1 $(TESTFLAGS) ./e2e/kubernetes
	$(WITH_KUBE) go test -tags kubernetes -count=1 $(TESTFLAGS) ./e2e -run '^TestPod$$'

envoy-gateway: .tools/envoy $(KUBE)/installed .tools/egctl/egctl ## Run what Envoy Gateway makes of the chart; first builds egctl, which is slow
	$(WITH_KUBE) go test -tags kubernetes,egctl -count=1 $(TESTFLAGS) ./e2e/kubernetes -run TestTranslatedByEnvoyGateway

# The modules are fetched from outside this one, whose go.sum should not name them.
$(KUBE)/installed: e2e/kubernetes/kubernetes.mk
	@command -v micromamba >/dev/null || { echo "Install micromamba (https://mamba.readthedocs.io), then run make again." >&2; exit 1; }
	rm -rf $(@D)
	micromamba create --quiet --yes --prefix "$(CURDIR)/$(@D)" --override-channels --channel conda-forge $(KUBE_PACKAGES)
	cd / && go mod download $$(printf '%s\n' $(foreach crd,$(KUBE_CRDS),'$(crd)') | sed -E 's|(@[^/]+)/.*|\1|' | sort -u)
	mkdir $(@D)/crds
	cd "$$(go env GOMODCACHE)" && bash -c 'install -m 644 $(KUBE_CRDS) "$$0"' "$(CURDIR)/$(@D)/crds"
	touch $@

.tools/egctl/egctl:
	GOBIN="$(CURDIR)/$(@D)" go install $(subst @,/cmd/egctl@,$(ENVOY_GATEWAY))
