package client

import (
	"cmp"
	"context"
	"time"

	"gridfield/internal/session"
	"gridfield/internal/wire"
)

// TokenOptions say what a join token is for.
type TokenOptions struct {
	// Meta makes it one for metadata servers, which hold the cluster's keys. Otherwise it is for nodes.
	Meta bool
	// TTL is how long it lasts, from a second to 30 days. Zero is an hour.
	TTL time.Duration
}

// Token returns a secret with which "gfd join" enrols any number of machines, until it expires or its maker is removed.
// Only an admin may ask.
func (c *Client) Token(ctx context.Context, options TokenOptions) (string, error) {
	token, err := c.meta.Group.MakeToken(ctx, &wire.TokenRequest{Meta: options.Meta, LifeNanos: int64(cmp.Or(options.TTL, time.Hour))})
	if err != nil {
		return "", c.meta.Explain(err)
	}
	return session.FormatToken(token)
}
