package tools

import (
	"context"
	"crypto/sha256"
	"fmt"

	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/transport/representative"
)

// RepresentativeTools are all that a representative's session has. They are in no toolset.
var RepresentativeTools = []*Tool{
	asRepresentative(Info{
		Name: "representative_status", ReadOnly: true,
		Description: "Show the coordinator, any problem, and the sends that are unresolved.",
	}, func(p *representative.Process, ctx context.Context, _ struct{}) (messages.RepresentativeStatus, error) {
		return p.Status(ctx), nil
	}),
	asRepresentative(Info{
		Name: "representative_send",
		Description: "Send up to 3000 bytes to the coordinator for the user. A decision must be user_authorized. " +
			"If the outcome is ambiguous, send the same again with the returned request_id.",
	}, (*representative.Process).Send),
	asRepresentative(Info{
		Name: "representative_read", ReadOnly: true,
		Description: "Read the coordinator's replies, oldest first. They come again until representative_deliver passes them.",
	}, (*representative.Process).Read),
	asRepresentative(Info{
		Name: "representative_deliver", Idempotent: true,
		Description: "Mark the replies up to an entry as delivered. Call it only after the user has been shown them.",
	}, (*representative.Process).Deliver),
	asRepresentative(Info{
		Name: "representative_ack", Idempotent: true,
		Description: "Tell the coordinator that a direct reply has arrived. It does not mark the reply delivered.",
	}, (*representative.Process).Ack),
}

// withRequestID gives a representative's send that has no request id the one that stands for its idempotency key.
func withRequestID(args any, key string) any {
	send, ok := args.(messages.RepresentativeSend)
	if !ok || key == "" || send.RequestID != "" {
		return args
	}
	sum := sha256.Sum256([]byte(key))
	send.RequestID = fmt.Sprintf("key-%x", sum[:12])
	return send
}

func asRepresentative[A, R any](info Info, run func(*representative.Process, context.Context, A) (R, error)) *Tool {
	return New(info, func(ctx context.Context, call *Call, args A) (R, error) {
		return run(representative.Of(call.Session), ctx, args)
	}).with(traits{unmasked: true})
}
