//go:build unix

package main

import (
	"bufio"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"
)

const serveArgsKey = "EBB_TEST_SERVE_ARGS"

// TestServeProcess is the command, when startServer runs the test program again.
func TestServeProcess(t *testing.T) {
	args, given := os.LookupEnv(serveArgsKey)
	if !given {
		t.Skip("other tests run this in a process of its own")
	}
	runtime.MemProfileRate = 0 // only a test program samples, into tables that grow
	os.Args = strings.Split("ebb\nserve\n--listen\n127.0.0.1:0\n--log-json\n"+args, "\n")
	main()
}

type logRecord struct{ Msg, URL, Error string }

// A serverProcess is ebb serve on a free port of loopback.
type serverProcess struct {
	t      *testing.T
	cmd    *exec.Cmd
	log    chan logRecord // all but requests
	url    string
	token  string
	client *http.Client
}

func noError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func startServer(t *testing.T, args ...string) *serverProcess {
	t.Helper()
	p := &serverProcess{t: t, log: make(chan logRecord, 100), client: &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 500}}}
	p.cmd = exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestServeProcess$")
	p.cmd.Env = append(os.Environ(), serveArgsKey+"="+strings.Join(args, "\n"))
	stderr, err := p.cmd.StderrPipe()
	noError(t, err)
	noError(t, p.cmd.Start())
	t.Cleanup(func() {
		p.client.CloseIdleConnections()
		_ = p.cmd.Wait()
	})
	go func() {
		defer close(p.log)
		for lines := bufio.NewScanner(stderr); lines.Scan(); {
			if record := (logRecord{Error: lines.Text()}); !strings.Contains(record.Error, `"msg":"request"`) && len(p.log) < cap(p.log) {
				_ = json.Unmarshal(lines.Bytes(), &record)
				p.log <- record
			}
		}
	}()
	p.url = p.awaitLog("listening").URL
	return p
}

func (p *serverProcess) awaitLog(message string) logRecord {
	p.t.Helper()
	var seen []logRecord
	for limit := time.After(2 * time.Minute); ; {
		select {
		case record, open := <-p.log:
			if strings.HasPrefix(record.Msg, message) {
				return record
			} else if seen = append(seen, record); open {
				continue
			}
		case <-limit:
		}
		p.t.Fatalf("the server did not log %q, but %v", message, seen)
	}
}

func (p *serverProcess) open(ctx context.Context, path, body string) (*http.Response, error) {
	method := http.MethodPost
	if body == "" {
		method = http.MethodGet
	}
	request, err := http.NewRequestWithContext(ctx, method, p.url+path, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+p.token)
	return p.client.Do(request)
}

// send posts a body, or gets if it is empty. With no answer, the status is 0 and the text says why.
func (p *serverProcess) send(ctx context.Context, path, body string) (status int, header http.Header, text string) {
	response, err := p.open(ctx, path, body)
	if err != nil {
		return 0, nil, err.Error()
	}
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	if err != nil {
		return 0, nil, err.Error()
	}
	return response.StatusCode, response.Header, string(data)
}

func (p *serverProcess) want(path, body string, status int) string {
	p.t.Helper()
	got, _, text := p.send(p.t.Context(), path, body)
	if got != status {
		p.t.Fatalf("%s gave %d %.300s, want %d", path, got, text, status)
	}
	return text
}

func (p *serverProcess) metric(name string) (value float64) {
	p.t.Helper()
	_, rest, _ := strings.Cut(p.want("/metrics", "", 200), "\n"+name+" ")
	_, err := fmt.Sscan(rest, &value)
	noError(p.t, err)
	return value
}

func TestServeReloadsAndDrains(t *testing.T) {
	const embed = `{"model": "mini", "input": "the tide"}`
	folder := t.TempDir()
	noError(t, os.CopyFS(folder, os.DirFS(tinyBERT)))
	p := startServer(t, "--model", "mini="+folder, "--model", "gpt="+tinyGPT2, "--profile", "--drain", "2m")
	first := p.want("/v1/embeddings", embed, 200)
	reload := func(outcome string) logRecord {
		noError(t, p.cmd.Process.Signal(syscall.SIGHUP))
		record := p.awaitLog(outcome)
		p.awaitLog("reloaded") // the other model
		return record
	}
	noError(t, os.WriteFile(filepath.Join(folder, "1_Pooling/config.json"), []byte(`{"pooling_mode": "cls"}`), 0o600))
	reload("reloaded")
	second := p.want("/v1/embeddings", embed, 200)
	noError(t, os.WriteFile(filepath.Join(folder, "model.safetensors"), []byte("broken"), 0o600))
	if record := reload("reload failed"); !strings.Contains(record.Error, "model.safetensors") {
		t.Errorf("the log has %+v", record)
	}
	if third := p.want("/v1/embeddings", embed, 200); second == first || third != second {
		t.Errorf("the vector went from %s to %s with a new model, and to %s with a broken one", first, second, third)
	}
	if tree := p.want("/debug/ebb/tree", "", 200); !strings.Contains(tree, "mini") {
		t.Errorf("the tree is %s", tree)
	}

	// A request that has begun keeps the server up. It has, once the server asks for its body.
	const complete = `{"model": "gpt", "prompt": "Hi", "stream": true}`
	conn, err := net.Dial("tcp", strings.TrimPrefix(p.url, "http://"))
	noError(t, err)
	defer conn.Close()
	fmt.Fprintf(conn, "POST /v1/completions HTTP/1.1\r\nHost: test\r\nConnection: close\r\nExpect: 100-continue\r\nContent-Length: %d\r\n\r\n", len(complete))
	_, err = conn.Read(make([]byte, 1))
	noError(t, err)
	noError(t, p.cmd.Process.Signal(syscall.SIGTERM))
	p.awaitLog("draining")
	for status := 200; status == 200; {
		status, _, _ = p.send(t.Context(), "/v2/health/ready", "")
	}
	p.want("/v1/embeddings", embed, 503)
	fmt.Fprint(conn, complete)
	if stream, err := io.ReadAll(conn); err != nil || !strings.Contains(string(stream), "data: [DONE]") {
		t.Errorf("the last request got %s, %v", stream, err)
	}
	p.awaitLog("stopped")
	noError(t, p.cmd.Wait())
}

func TestServeWithTLSAndAToken(t *testing.T) {
	lender := httptest.NewTLSServer(nil) // for its certificate
	defer lender.Close()
	pair, folder := lender.TLS.Certificates[0], t.TempDir()
	key, err := x509.MarshalPKCS8PrivateKey(pair.PrivateKey)
	noError(t, err)
	write := func(name string, data []byte) string {
		noError(t, os.WriteFile(filepath.Join(folder, name), data, 0o600))
		return filepath.Join(folder, name)
	}
	p := startServer(t, "--model", "gpt="+tinyGPT2, "--token-file", write("token", []byte("\ufeffsesame\r\n")),
		"--tls-cert", write("cert.pem", pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: pair.Certificate[0]})),
		"--tls-key", write("key.pem", pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
	roots := x509.NewCertPool()
	roots.AddCert(lender.Certificate())
	p.client = &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, DisableKeepAlives: true}}
	p.want("/v1/completions", `{"model": "gpt"}`, 401)

	write("key.pem", nil)
	noError(t, p.cmd.Process.Signal(syscall.SIGHUP))
	p.awaitLog("reload failed")
	p.token = "sesame"
	if p.want("/v1/completions", `{"model": "gpt"}`, 200); !strings.HasPrefix(p.url, "https://") {
		t.Errorf("the server is at %s", p.url)
	}
}

func TestServeRunsEachModelForItsTasksWithTheWeightsAskedFor(t *testing.T) {
	photo, err := os.ReadFile("../../models/resnet/testdata/photos/coffee.webp")
	noError(t, err)
	models := strings.Fields("--model e=../../models/bert/testdata/embedder --model r=../../models/bert/testdata/reranker --model v=../../models/vit/testdata/vit")
	whole, rounded := startServer(t, models...), startServer(t, append(models, "--weights", "int8")...)
	for path, body := range map[string]string{
		"/embed":    `{"inputs": "the tide"}`,
		"/rerank":   `{"query": "the tide", "texts": ["the sea"]}`,
		"/models/v": string(photo),
	} {
		if first := whole.want(path, body, 200); first != whole.want(path, body, 200) || first == rounded.want(path, body, 200) {
			t.Errorf("%s: --weights changed nothing, or %s is not repeatable", path, first)
		}
	}
}

func TestServeChatsWithTheModelsThatHaveATemplate(t *testing.T) {
	p := startServer(t, "--model", "chat="+tinyChatWith(t, plainTurns), "--model", "base="+tinyChatBase, "--model", "broken="+tinyChatWith(t, "{% if %}"),
		"--model", "gguf=../../models/llama/testdata/gguf/blocks.gguf")
	for name, status := range map[string]int{"chat": 200, "gguf": 200, "base": 400, "broken": 400} {
		p.want("/v1/completions", fmt.Sprintf(`{"model": %q, "prompt": "a"}`, name), 200)
		got := p.want("/v1/chat/completions", fmt.Sprintf(`{"model": %q, "messages": [{"role": "user", "content": "a"}], "max_tokens": 2}`, name), status)
		if strings.Contains(got, "has no chat template") == (status == 200) {
			t.Errorf("%s gave %s", name, got)
		}
	}
	noError(t, p.cmd.Process.Signal(syscall.SIGHUP))
	if warning := p.awaitLog("the chat template cannot be used"); !strings.Contains(warning.Error, "the chat template: ") {
		t.Errorf("the warning is %v", warning)
	}
}

func TestServeRefusesBadFlags(t *testing.T) {
	if address := serveCommand().Flag("listen").DefValue; !strings.HasPrefix(address, "127.0.0.1:") {
		t.Errorf("the default address is %s", address)
	}
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	noError(t, err)
	defer taken.Close()
	unknown := t.TempDir()
	noError(t, os.WriteFile(filepath.Join(unknown, "config.json"), []byte(`{"model_type": "whisper"}`), 0o600))
	const gpt = "--model gpt=" + tinyGPT2 + " "
	for _, c := range []struct {
		args, cause string
		code        int
	}{
		{"", "at least one --model", exitUsage},
		{"--model " + tinyGPT2, "NAME=MODEL", exitUsage},
		{gpt + gpt, "two models", exitUsage},
		{gpt + "--queue 0", "--queue", exitUsage},
		{gpt + "--budget lots", "--budget", exitUsage},
		{gpt + "--listen 8000", "HOST:PORT", exitUsage},
		{gpt + "--tls-cert a.pem", "tls-key", exitUsage},
		{gpt + "--budget 1EiB", "may use only", exitFailure},
		{gpt + "--tls-cert a.pem --tls-key b.pem", "a.pem", exitFailure},
		{gpt + "--token-file " + os.DevNull, "one word", exitFailure},
		{gpt + "--token-file=", "--token-file", exitFailure},
		{gpt + "--listen " + taken.Addr().String(), "in use", exitFailure},
		{"--model net=../../engine/onnx/testdata", "name its file", exitFailure},
		{"--model a/b=" + tinyGPT2, "model name", exitFailure},
		{"--model net=" + unknown, `model_type is "whisper"`, exitFailure},
		{"--model net=../../engine/onnx/testdata/lookup.onnx --weights int8", "--weights int8 cannot change", exitUsage},
	} {
		var stderr strings.Builder
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		code := run(ctx, strings.Fields("serve --listen 127.0.0.1:0 "+c.args), io.Discard, &stderr)
		if cancel(); code != c.code || !strings.Contains(stderr.String(), c.cause) {
			t.Errorf("%q gave %d and %q, want %d and %q", c.args, code, &stderr, c.code, c.cause)
		}
	}
}
