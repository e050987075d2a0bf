package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"sync"
	"time"
)

const (
	servedName = "smol"
	// portMark stands for a free port in a server's command.
	portMark = "{port}"
	// No reply gets to the end of portsFormat.
	portsFormat = `{"type": "json_schema", "json_schema": {"name": "ports", "schema": {"type": "array", "minItems": 20, "items": {
		"type": "object", "required": ["port", "note", "height", "tide"], "additionalProperties": false, "properties": {
			"port": {"type": "string"}, "note": {"type": "string", "maxLength": 60},
			"height": {"type": "integer", "minimum": 0, "maximum": 15}, "tide": {"enum": ["high", "low"]}}}}}}`
)

// chatRequests times streamed replies to questions that are new in each step, so a server has
// only the system message cached. Its result is the tokens that each request read and wrote.
func chatRequests(e *env) (j job, _ error) {
	url, err := startServer(e.ctx, e.Command)
	if err != nil {
		return j, err
	}
	clients, requests, asked := e.Sizes[0], e.Sizes[1], 1000
	counts := make([]float64, 2*requests)
	j.Step = func() error {
		var all sync.WaitGroup
		errs := make([]error, clients)
		for c := range clients {
			all.Go(func() {
				for i := c; i < requests && errs[c] == nil; i += clients {
					// Token 2 would end the reply.
					body := fmt.Sprintf(`{"model": %q, "messages": [{"role": "user", "content": "%d. List some ports and their tides."}],
						"max_tokens": %d, "temperature": 0, "logit_bias": {"2": -100}, "response_format": %s,
						"stream": true, "stream_options": {"include_usage": true}}`,
						servedName, asked+i, e.Sizes[2], choose(e.Sizes[3] == 1, portsFormat, `{"type": "text"}`))
					counts[2*i], counts[2*i+1], errs[c] = streamReply(e.ctx, url, body)
					if errs[c] == nil && int(counts[2*i+1]) != e.Sizes[2] {
						errs[c] = fmt.Errorf("a reply ended after %v tokens", counts[2*i+1])
					}
				}
			})
		}
		all.Wait()
		asked += requests
		return errors.Join(errs...)
	}
	j.Result = counts
	return j, j.Step()
}

// startServer returns the URL of a server that is ready. It ends with the worker's process group.
func startServer(ctx context.Context, command []string) (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	address := listener.Addr().String()
	_, port, _ := net.SplitHostPort(address)
	var args []string
	for _, arg := range command[1:] {
		args = append(args, strings.ReplaceAll(arg, portMark, port))
	}
	cmd := exec.CommandContext(ctx, command[0], args...)
	cmd.Stderr = os.Stderr
	if err := errors.Join(listener.Close(), cmd.Start()); err != nil {
		return "", err
	}
	ended := make(chan error, 1)
	go func() { ended <- cmd.Wait() }()
	for url := "http://" + address; ; {
		if _, err := fetch(ctx, http.MethodGet, url+"/health", ""); err == nil {
			return url, nil
		}
		select {
		case err := <-ended:
			return "", errors.Join(errors.New("the server ended before it was ready"), err)
		case <-time.After(50 * time.Millisecond):
		}
	}
}

func fetch(ctx context.Context, method, url, body string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s", response.Status, text)
	}
	return text, err
}

func streamReply(ctx context.Context, url, body string) (read, written float64, err error) {
	events, err := fetch(ctx, http.MethodPost, url+"/v1/chat/completions", body)
	var last struct {
		Usage struct {
			Read    float64 `json:"prompt_tokens"`
			Written float64 `json:"completion_tokens"`
		}
	}
	for lines := bufio.NewScanner(bytes.NewReader(events)); err == nil && lines.Scan(); {
		if event, ok := bytes.CutPrefix(lines.Bytes(), []byte("data: ")); ok && string(event) != "[DONE]" {
			err = json.Unmarshal(event, &last)
		}
	}
	return last.Usage.Read, last.Usage.Written, err
}
