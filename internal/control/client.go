package control

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"

	"github.com/segmentio/encoding/json"
)

// ErrNoDaemon is the error of a call that nobody listens for.
var ErrNoDaemon = errors.New("no daemon is running")

// A Client talks to the daemon of one state folder.
type Client struct{ http http.Client }

// NewClient does not connect yet.
func NewClient(stateDir string) *Client {
	return &Client{http.Client{Transport: &http.Transport{
		DisableKeepAlives: true,
		DialContext:       func(ctx context.Context, _, _ string) (net.Conn, error) { return dial(ctx, stateDir) },
	}}}
}

// Call makes the request, and waits for the answer.
func (e Endpoint[In, Out]) Call(ctx context.Context, c *Client, in In) (out Out, err error) {
	body, err := e.Open(ctx, c, in)
	if err != nil {
		return out, err
	}
	defer body.Close()
	return out, json.NewDecoder(body).Decode(&out)
}

// Open makes the request, and returns the answer's body, for an endpoint that streams.
func (e Endpoint[In, Out]) Open(ctx context.Context, c *Client, in In) (io.ReadCloser, error) {
	if err := CheckLimits(in); err != nil {
		return nil, err
	}
	encoded, err := json.Append(nil, in, 0)
	if err != nil {
		return nil, UsageError{err}
	}
	if limit := bodyLimit(in); len(encoded) > limit {
		return nil, errBodyTooLarge(limit)
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://scheduld"+string(e), bytes.NewReader(encoded))
	if err != nil {
		return nil, err
	}
	response, err := c.http.Do(request)
	if errors.Is(err, io.EOF) {
		return nil, errors.New("the daemon ended before it answered")
	} else if err != nil {
		return nil, err.(*url.Error).Err //nolint:errorlint // Do documents that type
	}
	if response.StatusCode == http.StatusOK {
		return response.Body, nil
	}
	defer response.Body.Close()
	message, _ := io.ReadAll(response.Body)
	if err = errors.New(strings.TrimSpace(string(message))); response.StatusCode == http.StatusBadRequest {
		err = UsageError{err}
	}
	return nil, err
}
