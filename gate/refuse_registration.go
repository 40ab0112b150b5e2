package gate

import (
	"net/http"

	"mcpgate/mcpcore"
)

// registrationPath is where a client that met a 401, and found no OAuth metadata, tries to register.
const registrationPath = "/register"

// refuseRegistration answers in OAuth's form. Such a client shows its user this error, and not the 401.
func refuseRegistration() *mcpcore.Reply {
	reply := replyOK(`{"error":"invalid_request","error_description":"This gateway registers no OAuth clients. Ask its operator for a key, and have your client send the header Authorization: Bearer KEY."}`)
	reply.Status = http.StatusNotFound
	return reply
}
