// Command bare is the benchmarks' baseline: a go-sdk server with nothing of crewlatch in it.
//
//	bare               serves the tool noop on stdio
//	bare forward PATH  the same, but each call makes one HTTP round trip to the Unix socket PATH
//	bare echo PATH     answers those round trips until its input ends
package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

func main() {
	var err error
	switch args := os.Args[1:]; {
	case len(args) == 0:
		err = serve(func([]byte) error { return nil })
	case len(args) == 2 && args[0] == "forward":
		err = serve(forwarder(args[1]))
	case len(args) == 2 && args[0] == "echo":
		err = echo(args[1])
	default:
		err = fmt.Errorf("unknown arguments %q", args)
	}
	if err != nil {
		log.Fatal(err)
	}
}

func serve(work func(args []byte) error) error {
	server := mcp.NewServer(&mcp.Implementation{Name: "bare", Version: "1"}, nil)
	server.AddTool(&mcp.Tool{Name: "noop", InputSchema: map[string]string{"type": "object"}},
		func(_ context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return &mcp.CallToolResult{
				Content: []mcp.Content{&mcp.TextContent{Text: `{"ok":true}`}}, StructuredContent: map[string]bool{"ok": true},
			}, work(req.Params.Arguments)
		})
	return server.Run(context.Background(), &mcp.StdioTransport{})
}

func forwarder(socket string) func([]byte) error {
	client := &http.Client{Transport: &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) {
		return net.Dial("unix", socket)
	}}}
	return func(args []byte) error {
		resp, err := client.Post("http://echo/", "application/json", bytes.NewReader(args))
		if err != nil {
			return err
		}
		defer resp.Body.Close()
		_, err = io.Copy(io.Discard, resp.Body)
		return err
	}
}

func echo(socket string) error {
	listener, err := net.Listen("unix", socket)
	if err != nil {
		return err
	}
	go func() {
		log.Fatal(http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			_, _ = w.Write(body)
		})))
	}()
	_, err = io.Copy(io.Discard, os.Stdin)
	return err
}
