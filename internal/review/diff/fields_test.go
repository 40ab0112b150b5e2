package diff

import (
	"os"
	"path"
	"slices"
	"strings"
	"testing"

	"mcpgate/internal/jsontree"
)

const (
	byURL    = "SHOP.auth.identify.path=null; SHOP.auth.identify.url=https://id.example.com/hunter2"
	byOAuth  = "SHOP.auth={oauth: {issuer: '${ISSUER}', resource: 'https://x.example/mcp', policy: {staff: {at: groups, has: staff}}}}"
	oneValue = "TOOL.query=[tags, count]; TOOL.input.properties.text={type: string}"
	// corp adds an endpoint with a source of each kind.
	corp = `CORP={name: corp, path: /corp, auth: {identify: {source: hr, path: /me, actor: {id: id}}}, sources: [
		{name: hr, catalog: shop.yaml, upstream: {url: "https://hr.example.com"}},
		{name: wiki, mcp: {url: "https://wiki.example.com/hunter2/?key=hunter2", headers: {X-Token: hunter2}}},
		{name: time, mcp: {command: [hunter2, --key, hunter2], env: {TOKEN: hunter2}}}]}`
	// governed adds an entry that matches the tools of hr, and may match those of wiki and time.
	governed     = corp + "; CORP.overrides=[{match: {tools: ['*order']}, timeout: 30s}]"
	hiding       = governed + "; ENTRY.hide=[$.a]"
	introspected = byOAuth + "; SHOP.auth.oauth.introspection={url: 'https://id.example.com/hunter2', clientId: gateway, clientSecret: hunter2}"
	tokenClient  = "{tokenUrl: 'https://id.example.com/hunter2', clientId: gateway, clientSecret: hunter2}"
	shopTokens   = byOAuth + "; SHOP.upstream.oauth=" + tokenClient
	corpTokens   = corp + "; CORP.auth={oauth: {issuer: '${ISSUER}', resource: 'https://x.example/corp', policy: {staff: staff}}}; HR.upstream.oauth=" + tokenClient + "; WIKI.mcp.oauth=" + tokenClient
	packagedTime = corp + "; TIME.mcp={package: clock@1.0.0, args: [hunter2]}"
	secondAPI    = corp + "; CORP.sources.3={name: b, catalog: builtin:notary, upstream: {url: 'https://b.example.com'}}"
)

// everyField changes each field of the two formats. The first edit of each names the field.
var everyField = []change{
	{"name=store", "note", "note", ""},
	{"instructions=Sell.", "note", "note", ""},
	{"timeout=1s", "review", "note", ""},
	{"arguments=exact", "breaking", "review", ""},
	{"bodyChecks=api", "looser", "breaking", ""},
	{"deduplicates=true", "looser", "breaking", ""},
	{"envelope.result=body", "breaking", "breaking", ""},
	{"envelope.errorCode=code", "review", "review", ""},
	{"envelope.errorMessage=text", "review", "review", ""},
	{"identityArguments.userId=actor.id + 'x'", "review", "review", ""},
	{"access.buyer.require='true'", "review", "review", ""},
	{"access.buyer.error=denied", "review", "review", ""},
	{"access.buyer.detail=No.", "note", "note", ""},

	{"TOOL.name=other", "breaking review note", "breaking review note", ""},
	{"TOOL.title=Order", "note", "note", ""},
	{"TOOL.description=Buy.", "note", "note", ""},
	{"TOOL.aliases.1=get", "note", "breaking", ""},
	{"TOOL.tags.0=orders", "note", "review", ""},
	{"TOOL.route=POST /other/{id}", "breaking", "breaking", ""},
	{"tools.1.answer='1'", "review", "review", ""},
	{"TOOL.input.properties.count.maximum=5", "breaking", "looser", ""},
	{"TOOL.arguments=exact", "breaking", "review", ""},
	{"TOOL.bodyChecks=api", "looser", "breaking", ""},
	{"TOOL.synonyms.amount=count", "note", "breaking", ""},
	{"TOOL.defaults.count=1", "review", "review", ""},
	{"TOOL.query.1=count", "review", "review", ""},
	{"TOOL.headers.count=X-Count", "review", "review", ""},
	{"TOOL.body=all", "review", "review", ""},
	{"TOOL.bodyArgument=text", "review", "review", oneValue},
	{"TOOL.contentType=application/x-www-form-urlencoded", "review", "review", ""},
	{"TOOL.files.0=scan", "review", "review", "TOOL.contentType=multipart/form-data; TOOL.input.properties.scan={type: object}"},
	{"TOOL.partTypes.count=text/csv", "review", "review", "TOOL.contentType=multipart/form-data"},
	{"TOOL.rename.count=n", "review", "review", ""},
	{"TOOL.styles.tags=comma", "review", "review", ""},
	{"accept=image/png", "review", "review", ""},
	{"failsIf=result.ok == false", "review", "review", ""},
	{"responseHeaders.0=X-Shelf", "review", "breaking", ""},
	{"responseHeaders=false", "breaking", "review", ""},
	{"redirects=never", "breaking", "review", ""},
	{"TOOL.accept=image/png", "review", "review", ""},
	{"TOOL.failsIf=result.ok == false", "review", "review", ""},
	{"TOOL.responseHeaders.0=X-Shelf", "review", "breaking", ""},
	{"TOOL.responseHeaders=false", "breaking", "review", ""},
	{"TOOL.redirects=never", "breaking", "review", ""},
	{"TOOL.write=false", "looser", "breaking", "TOOL.idempotency=none"},
	{"tools.1.public=true", "looser", "breaking", ""},
	{"TOOL.idempotency=required", "breaking", "looser", ""},
	{"TOOL.idempotency=none", "looser", "note", ""},
	{"TOOL.secretResult=true", "note", "looser", ""},
	{"TOOL.priority=low", "review", "note", ""},
	{"TOOL.timeout=1m", "note", "review", ""},
	{"TOOL.access.0=null", "looser", "breaking", ""},
	{"TOOL.scopes.0=buy", "breaking", "looser", byOAuth},
	{"TOOL.rules.0.require=args.count < 5.0", "review", "review", ""},
	{"TOOL.rules.0.error=too_many", "review", "review", ""},
	{"TOOL.rules.0.detail=Fewer.", "note", "note", ""},
	{"TOOL.quotas.0.per=all", "breaking", "looser", ""},
	{"TOOL.quotas.0.rate=61/m", "looser", "breaking", ""},
	{"TOOL.annotations.readOnly=true", "review", "note", ""},
	{"TOOL.annotations.destructive=false", "review", "note", ""},
	{"TOOL.annotations.idempotent=true", "review", "note", ""},
	{"TOOL.annotations.openWorld=false", "review", "note", ""},

	{"envFile=absent.env", "review", "review", ""},
	{"SHOP.name=store", "review", "review", ""},
	{"SHOP.path=/v2", "breaking", "breaking", ""},
	{"endpoints.0.catalog=shop.yaml", "breaking review note", "breaking looser review note", ""},
	{"SHOP.sessions=true", "looser", "breaking", ""},
	{"SHOP.origins.1=b.example", "looser", "breaking", ""},
	{"SHOP.dialect=kenwea", "review", "breaking", ""},
	{"SHOP.limits.rate=30/m", "breaking", "looser", ""},
	{"SHOP.limits.inFlight=2000", "looser", "breaking", ""},
	{"SHOP.limits.requestBytes=8MiB", "looser", "breaking", ""},
	{"SHOP.limits.callerInFlight=1", "breaking", "looser", ""},
	{"SHOP.upstream.url=${UNSET_URL}/hunter3", "looser", "looser", ""},
	{"SHOP.upstream.caFile=other.pem", "review", "review", ""},
	{"SHOP.upstream.headers.X-Token=hunter3", "review", "review", ""},
	{"SHOP.upstream.clientAddressHeader=X-Client", "review", "review", ""},
	{"SHOP.auth.identify.path=/who", "looser", "looser", ""},
	{"SHOP.auth.identify.url=https://id.example.com/hunter3", "looser", "looser", byURL},
	{"SHOP.auth.identify.caFile=id.pem", "review", "review", byURL},
	{"SHOP.auth.identify.headers.X-Token=hunter3", "review", "review", byURL},
	{"SHOP.auth.identify.forwardKey=true", "looser", "breaking", byURL},
	{"SHOP.auth.identify.actor.id=user.email", "review", "review", ""},
	{"SHOP.auth.identify.policy.staff=active", "review", "review", ""},
	{"SHOP.auth.identify.policy.staff.at=tags", "review", "review", ""},
	{"SHOP.auth.identify.policy.staff.has=guest", "review", "review", ""},
	{"SHOP.auth.oauth.issuer=https://id.example.com", "breaking looser", "breaking looser", byOAuth},
	{"SHOP.auth.oauth.resource=https://y.example/mcp", "breaking looser", "breaking looser", byOAuth},
	{"SHOP.auth.oauth.audience=shop", "breaking looser", "breaking looser", byOAuth},
	{"SHOP.auth.oauth.audience.1=store", "looser", "breaking", byOAuth + "; SHOP.auth.oauth.audience=[shop]"},
	{"SHOP.auth.oauth.issuerAliases.0=https://old.example.com", "looser", "breaking", byOAuth},
	{"SHOP.auth.oauth.requireAudience=false", "looser", "breaking", byOAuth + "; SHOP.auth.oauth.clients=[a]; SHOP.auth.oauth.scopes=[shop]"},
	{"SHOP.auth.oauth.clients.0=a", "breaking", "looser", byOAuth},
	{"SHOP.auth.oauth.clients.1=b", "looser", "breaking", byOAuth + "; SHOP.auth.oauth.clients=[a]"},
	{"SHOP.auth.oauth.scopePrefix=api://shop/", "breaking looser", "breaking looser", byOAuth},
	{"SHOP.auth.oauth.rolesAsScopes=true", "looser", "breaking", byOAuth},
	{"SHOP.auth.oauth.implies.admin.0=shop", "looser", "breaking", byOAuth},
	{"SHOP.auth.oauth.introspection.url=https://id.example.com/hunter3", "looser", "looser", introspected},
	{"SHOP.auth.oauth.introspection.clientId=other", "review", "review", introspected},
	{"SHOP.auth.oauth.introspection.clientSecret=hunter3", "review", "review", introspected},
	{"SHOP.auth.oauth.jwksUrl=https://id.example.com/keys", "looser", "looser", byOAuth},
	{"SHOP.auth.oauth.caFile=id.pem", "review", "review", byOAuth},
	{"SHOP.auth.oauth.scopes.0=shop", "breaking", "looser", byOAuth},
	{"SHOP.auth.oauth.actor.id=email", "review", "review", byOAuth},
	{"SHOP.auth.oauth.policy.staff=active", "review", "review", byOAuth},
	{"SHOP.auth.oauth.policy.staff.at=tags", "review", "review", byOAuth},
	{"SHOP.auth.oauth.policy.staff.has=guest", "review", "review", byOAuth},
	{"SHOP.auth.keys=other.yaml", "review", "review", "SHOP.auth={keys: keys.yaml}; access=null; TOOL.access=null"},
	{"SHOP.auth.spiffe.allow.0=spiffe://a/ns/*", "looser", "breaking", "SHOP.auth={spiffe: {allow: [spiffe://a/ns/shop/*]}}"},
	{"endpoints.2.auth.sameAs=shop", "breaking looser", "breaking looser", "endpoints.2={name: b, path: /b, catalog: shop.yaml, upstream: notary, auth: {sameAs: first}}"},

	{"SHOP.upstream.oauth=" + tokenClient, "looser", "review", byOAuth},
	{"SHOP.upstream.oauth.grant=token_exchange", "looser", "looser", shopTokens},
	{"SHOP.upstream.oauth.tokenUrl=https://id.example.com/hunter3", "looser", "looser", shopTokens},
	{"SHOP.upstream.oauth.clientId=other", "review", "review", shopTokens},
	{"SHOP.upstream.oauth.clientSecret=hunter3", "review", "review", shopTokens},
	{"SHOP.upstream.oauth.scopes.0=shop", "looser", "review", shopTokens},
	{"SHOP.upstream.oauth.audience=shop", "looser", "looser", shopTokens},
	{"SHOP.upstream.oauth.resource=https://shop.example", "looser", "looser", shopTokens},
	{"SHOP.upstream.oauth.caFile=id.pem", "review", "review", shopTokens},
	{"HR.upstream.oauth.grant=token_exchange", "looser", "looser", corpTokens},
	{"HR.upstream.oauth.tokenUrl=https://id.example.com/hunter3", "looser", "looser", corpTokens},
	{"HR.upstream.oauth.clientId=other", "review", "review", corpTokens},
	{"HR.upstream.oauth.clientSecret=hunter3", "review", "review", corpTokens},
	{"HR.upstream.oauth.scopes.0=shop", "looser", "review", corpTokens},
	{"HR.upstream.oauth.audience=shop", "looser", "looser", corpTokens},
	{"HR.upstream.oauth.resource=https://shop.example", "looser", "looser", corpTokens},
	{"HR.upstream.oauth.caFile=id.pem", "review", "review", corpTokens},
	{"WIKI.mcp.oauth.grant=token_exchange", "looser", "looser", corpTokens},
	{"WIKI.mcp.oauth.tokenUrl=https://id.example.com/hunter3", "looser", "looser", corpTokens},
	{"WIKI.mcp.oauth.clientId=other", "review", "review", corpTokens},
	{"WIKI.mcp.oauth.clientSecret=hunter3", "review", "review", corpTokens},
	{"WIKI.mcp.oauth.scopes.0=shop", "looser", "review", corpTokens},
	{"WIKI.mcp.oauth.audience=shop", "looser", "looser", corpTokens},
	{"WIKI.mcp.oauth.resource=https://shop.example", "looser", "looser", corpTokens},
	{"WIKI.mcp.oauth.caFile=id.pem", "review", "review", corpTokens},

	{"SHOP.upstream.callerKey.header=X-Key", "review", "review", ""},
	{"SHOP.upstream.callerKey.scheme=token", "review", "review", ""},
	{"SHOP.upstream.callerKey.query=key", "review", "review", ""},
	{"SHOP.upstream.callerKey.cookie=sid", "review", "review", ""},
	{"SHOP.upstream.query.key=hunter3", "review", "review", ""},
	{"SHOP.upstream.basicAuth=${file:hunter3}", "review", "review", byURL},
	{"HR.upstream.callerKey.header=X-Key", "review", "review", corp},
	{"HR.upstream.callerKey.scheme=token", "review", "review", corp},
	{"HR.upstream.callerKey.query=key", "review", "review", corp},
	{"HR.upstream.callerKey.cookie=sid", "review", "review", corp},
	{"HR.upstream.query.key=hunter3", "review", "review", corp},
	{"HR.upstream.basicAuth=${file:hunter3}", "review", "review", corp + "; HR.forwardKey=false"},
	{"WIKI.mcp.callerKey.header=X-Key", "review", "review", corp + "; WIKI.forwardKey=true"},
	{"WIKI.mcp.callerKey.scheme=token", "review", "review", corp + "; WIKI.forwardKey=true"},
	{"WIKI.mcp.callerKey.query=key", "review", "review", corp + "; WIKI.forwardKey=true"},
	{"WIKI.mcp.callerKey.cookie=sid", "review", "review", corp + "; WIKI.forwardKey=true"},
	{"WIKI.mcp.query.key=hunter3", "review", "review", corp + "; WIKI.forwardKey=true"},
	{"WIKI.mcp.basicAuth=${file:hunter3}", "review", "review", corp},
	{"SHOP.auth.identify.callerKey.header=X-Key", "review", "review", byURL},
	{"SHOP.auth.identify.callerKey.scheme=token", "review", "review", byURL},
	{"SHOP.auth.identify.callerKey.query=key", "review", "review", byURL},
	{"SHOP.auth.identify.callerKey.cookie=sid", "review", "review", byURL},
	{"SHOP.auth.identify.refusesWith=404", "review", "review", ""},
	{"SHOP.auth.identify.anonymousId=guest", "looser", "looser", ""},
	{"SHOP.auth.identify.quoteRefusals=true", "looser", "breaking", ""},
	{"SHOP.auth.identify.delegatedKey=key.id", "review", "review", ""},
	{"SHOP.auth.identify.keyArgument=api_key", "looser", "breaking", ""},
	{"SHOP.auth.identify.keyPath='/u/{key}/mcp'", "looser", "breaking", ""},

	{"CORP.lock=mcpgate.lock", "review", "looser", corp},
	{"SHOP.audit.actor.0=id", "note", "review", ""},

	{"SHOP.approval.url=https://mcp.example.com", "review", "review", ""},
	{"SHOP.approval.keys=approvers.yaml", "looser", "review", ""},
	{"SHOP.approval.expires=2h", "looser", "review", ""},
	{"SHOP.approval.maxPending=5", "breaking", "looser", ""},
	{"SHOP.approval.webhook.url=https://chat.example.com/hunter2", "review", "review", ""},
	{"SHOP.approval.webhook.arguments=true", "looser", "note", "SHOP.approval.webhook.url=https://chat.example.com/hunter2"},

	{"SHOP.names=portable", "review", "review", ""},
	{"SHOP.list=search", "review", "breaking", ""},
	{"SHOP.listed.0=shop_order", "note", "review", "SHOP.list=search"},
	{"CORP.auth.identify.source=b", "breaking looser", "breaking looser", secondAPI},
	{"WIKI.name=docs", "breaking review", "breaking review", corp},
	{"HR.prefix=people_", "breaking", "breaking", corp},
	{"WIKI.forwardKey=true", "looser", "breaking", corp},
	{"HR.catalog=builtin:notary", "breaking looser review note", "breaking review note", corp},
	{"HR.upstream.url=https://other.example.com/hunter3", "looser", "looser", corp},
	{"HR.upstream.caFile=other.pem", "review", "review", corp},
	{"HR.upstream.headers.X-Token=hunter3", "review", "review", corp},
	{"HR.upstream.clientAddressHeader=X-Client", "review", "review", corp},
	{"WIKI.mcp.url=https://wiki.example.com/hunter2?key=hunter2", "looser", "looser", corp},
	{"WIKI.mcp.caFile=other.pem", "review", "review", corp},
	{"WIKI.mcp.headers.X-Token=hunter3", "review", "review", corp},
	{"WIKI.mcp.clientAddressHeader=X-Client", "review", "review", corp},
	{"WIKI.mcp.timeout=1s", "review", "note", corp},
	{"WIKI.mcp.idleTimeout=1s", "review", "note", corp},
	{"WIKI.mcp.acceptUnlisted=true", "looser", "breaking", corp},
	{"WIKI.mcp.public=true", "looser", "breaking", corp},
	{"WIKI.mcp.argumentChecks=server", "looser", "breaking", corp},
	{"TIME.mcp.command.0=hunter3", "looser", "looser", corp},
	{"TIME.mcp.command.2=hunter3", "looser", "looser", corp},
	{"TIME.mcp.env.TOKEN=hunter3", "review", "review", corp},
	{"TIME.mcp.dir=servers", "review", "review", corp},
	{"TIME.mcp.shared=true", "looser", "breaking", corp},
	{"TIME.mcp.package=clock@2.0.0", "looser", "looser", packagedTime},
	{"TIME.mcp.bin=other", "review", "review", packagedTime},
	{"TIME.mcp.args.0=hunter3", "looser", "looser", packagedTime},
	{"TIME.mcp.record=clock.json", "review", "review", packagedTime},
	{"TIME.mcp.maxProcesses=2", "breaking", "looser", corp},

	{"CORP.default=deny", "breaking", "looser", corp},
	{"WIKI.trusted=true", "looser", "breaking", corp},
	{"ENTRY.match.tools.0=hr_shop.about", "breaking looser note", "breaking looser review", hiding},
	{"ENTRY.match.sources.0=wiki", "looser note", "breaking review", hiding},
	{"ENTRY.match.tags.0=orders", "breaking looser review note", "breaking looser review note", hiding},
	{"ENTRY.match.write=false", "breaking looser review note", "breaking looser review note", hiding},
	{"ENTRY.require=actor.id == 'a'", "breaking", "looser", governed},
	{"ENTRY.allow=true", "looser", "breaking", governed + "; CORP.default=deny"},
	{"ENTRY.rules.0.require=args.count < 3", "breaking", "looser", governed},
	{"ENTRY.rules.0.error=too_many", "review", "review", governed + "; ENTRY.rules.0.require=args.count < 3"},
	{"ENTRY.rules.0.detail=Fewer.", "note", "note", governed + "; ENTRY.rules.0.require=args.count < 3"},
	{"ENTRY.quotas.0.per=actor.id", "breaking", "looser", governed + "; ENTRY.quotas.0={per: actor, rate: 1/m}"},
	{"ENTRY.quotas.0.rate=2/m", "looser", "breaking", governed + "; ENTRY.quotas.0={per: actor, rate: 1/m}"},
	{"ENTRY.idempotency=required", "breaking", "looser", governed},
	{"ENTRY.timeout=1s", "review", "note", governed},
	{"ENTRY.description=Buy.", "note", "note", governed},
	{"ENTRY.name=buy", "review", "breaking review note", governed + "; ENTRY.match.tools.0=hr_shop.order"},
	{"ENTRY.write=false", "looser", "breaking note", governed},
	{"ENTRY.arguments.id=actor.id", "breaking", "looser", governed},
	{"ENTRY.hide.0=$..ssn", "breaking", "looser", governed},
	{"ENTRY.keep.1=$.b", "looser", "breaking", governed + "; ENTRY.keep=[$.a]"},
	{"ENTRY.when=actor.id == 'a'", "looser", "breaking", hiding},
	{"ENTRY.unless=actor.id == 'a'", "looser", "breaking", hiding},
	{"ENTRY.maxResultBytes=5000", "review", "looser", governed},
	{"ENTRY.approval.by=actor.id == 'a'", "breaking", "looser", governed},
	{"ENTRY.audit.arguments.0=id", "review", "review", governed},
}

// leaves lists the fields of a format, as patterns in which * is a key or an index.
func leaves(root, schema settings, at string) (fields []string) {
	if ref, ok := schema["$ref"].(string); ok {
		return leaves(root, as[settings](group(root, "$defs")[path.Base(ref)]), at)
	}
	for _, branch := range as[[]any](schema["anyOf"]) {
		fields = append(fields, leaves(root, as[settings](branch), at)...)
	}
	for name, property := range as[settings](schema["properties"]) {
		fields = append(fields, leaves(root, as[settings](property), path.Join(at, name))...)
	}
	for _, keyword := range []string{"additionalProperties", "items"} {
		if inner, ok := schema[keyword].(settings); ok && schema["pattern"] == nil {
			fields = append(fields, leaves(root, inner, at+"/*")...)
		}
	}
	if fields == nil {
		return []string{at}
	}
	return fields
}

func TestEveryFieldIsNoticed(t *testing.T) {
	var touched []string
	for _, c := range everyField {
		c.check(t)
		field, _, _ := strings.Cut(shorthand.Replace(c.edit), "=")
		for field = strings.ReplaceAll(field, ".", "/"); field != "."; field = path.Dir(field) {
			touched = append(touched, field)
		}
	}
	for _, file := range []string{"../../server/config/config.schema.json", "../../../catalog/catalog.schema.json"} {
		root := as[settings](must(jsontree.DecodeCanonical(must(os.ReadFile(file)))))
		for _, field := range leaves(root, root, "") {
			if !slices.ContainsFunc(touched, func(edit string) bool { return must(path.Match(field, edit)) }) {
				t.Errorf("%s has the field %s: add a change of it to everyField", path.Base(file), field)
			}
		}
	}
}
