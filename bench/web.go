package main

import (
	"crypto/rand"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
)

var webToken = rand.Text()

func webConfig(address string) string {
	return fmt.Sprintf("[web]\nlisten = %q\ntoken = %q\n\n", address, webToken)
}

func freeLoopbackAddress() string {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	return listener.Addr().String()
}

func (r *rig) get(url string) []byte { return r.request(http.MethodGet, url, "") }

func (r *rig) request(method, url, form string) []byte {
	request := must(http.NewRequestWithContext(r.ctx, method, url, strings.NewReader(form)))
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	request.Header.Set("Authorization", "Bearer "+webToken)
	response, err := (&http.Client{Timeout: patience}).Do(request)
	check(err)
	defer response.Body.Close()
	verify("the status of "+url, response.StatusCode, http.StatusOK)
	return must(io.ReadAll(response.Body))
}
