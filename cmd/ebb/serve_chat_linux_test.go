package main

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/ebbtest"
	"github.com/ebbml/ebb/internal/test/testmodel"
	"github.com/ebbml/ebb/safetensors"
)

// wideChat returns a random model that does little work, and whose keys and values are large.
func wideChat(t *testing.T) (folder string, context, cacheBytes int) {
	const heads, headWidth, width = 16, 64, 8
	folder, context = tinyChatWith(t, plainTurns), 768
	noError(t, os.WriteFile(filepath.Join(folder, "config.json"), fmt.Appendf(nil, `{"model_type": "llama", "vocab_size": 283, "eos_token_id": 260,
		"hidden_size": %d, "intermediate_size": %[1]d, "num_hidden_layers": 1, "num_attention_heads": %d, "head_dim": %d,
		"max_position_embeddings": %d, "tie_word_embeddings": true}`, width, heads, headWidth, context), 0o600))
	s, random, tensors := ebbtest.Scope(t), ebb.NewGenerator(1), map[string]ebb.Tensor{}
	defer s.Close()
	for name, shape := range map[string][]int{
		"embed_tokens": {283, width}, "norm": {width}, "layers.0.input_layernorm": {width}, "layers.0.post_attention_layernorm": {width},
		"layers.0.self_attn.q_proj": {heads * headWidth, width}, "layers.0.self_attn.k_proj": {heads * headWidth, width},
		"layers.0.self_attn.v_proj": {heads * headWidth, width}, "layers.0.self_attn.o_proj": {width, heads * headWidth},
		"layers.0.mlp.gate_proj": {width, width}, "layers.0.mlp.up_proj": {width, width}, "layers.0.mlp.down_proj": {width, width},
	} {
		tensors["model."+name+".weight"] = s.Normal(random, ebb.Float32, 0, 0.1, shape...)
	}
	noError(t, safetensors.Save(filepath.Join(folder, "model.safetensors"), tensors))
	return folder, context, 2 * heads * headWidth * ebb.Float32.Size()
}

func TestServe500ConversationsUnderABudgetForFourContexts(t *testing.T) {
	ctx := loadContext(t)
	folder, contextTokens, cacheBytes := wideChat(t)
	if *realLoad {
		folder, contextTokens, cacheBytes = "HuggingFaceTB/SmolLM2-135M-Instruct", 8192, 30*2*3*64*4
		testmodel.Dir(t, folder)
	}
	budget := float64(4 * contextTokens * cacheBytes)
	p := startServer(t, "--model", "chat="+folder, "--budget", fmt.Sprint(int(budget)), "--queue", "400")
	goroutines, start := p.metric("go_goroutines"), time.Now()
	var mu sync.Mutex
	var clients sync.WaitGroup
	outcomes := map[string]int{}
	for i := range 500 {
		clients.Go(func() {
			outcome := p.converse(ctx, rand.New(rand.NewPCG(uint64(i), 1)), contextTokens)
			mu.Lock()
			defer mu.Unlock()
			outcomes[outcome]++
		})
	}
	clients.Wait()
	weights, peak, resident := p.metric(`ebb_live_bytes{model="chat",use="weights"}`), p.metric("ebb_budget_peak_bytes"), p.memory("status", "VmHWM")
	t.Logf("%v in %v; weights %.1f MiB, budget %.1f, tensors' peak %.1f, resident peak %.1f",
		outcomes, time.Since(start).Round(time.Millisecond), weights/mib, budget/mib, peak/mib, resident/mib)
	if outcomes["finished"] < 200 || outcomes["left"] == 0 || outcomes["too long"] == 0 || peak < budget/2 {
		t.Error("the load was not what it should be")
	}
	if peak > budget || resident > weights+budget+100*mib {
		t.Error("the server took too much memory")
	}
	p.awaitIdle("chat")
	p.client.CloseIdleConnections()
	// The scheduler's goroutine stays with its pages, and the engine's workers end by themselves.
	for p.metric("go_goroutines") > goroutines+2 && ctx.Err() == nil {
		time.Sleep(50 * time.Millisecond)
	}
	noError(t, ctx.Err())
}

// converse holds a conversation of up to three turns, and says how it ended.
func (p *serverProcess) converse(ctx context.Context, rng *rand.Rand, contextTokens int) string {
	type message = map[string]string
	messages := []message{{"role": "system", "content": fmt.Sprint("Answer as tide table ", rng.IntN(4), " would, and be brief about it.")}}
	for range 1 + rng.IntN(3) {
		// Most are short, and a few are longer than the context.
		letters := make([]byte, []int{10, 10, 40, 40, 100, 200, 500}[rng.IntN(7)])
		if rng.IntN(40) == 0 {
			letters = make([]byte, 4*contextTokens)
		}
		for i := range letters {
			letters[i] = byte('a' + rng.IntN(26))
		}
		messages = append(messages, message{"role": "user", "content": string(letters)})
		limit, choices := 1+rng.IntN(60), 1+rng.IntN(8)/7
		request := map[string]any{"model": "chat", "messages": messages, "max_completion_tokens": limit, "n": choices, "seed": 1, "stream": true}
		if rng.IntN(5) == 0 {
			request["response_format"] = map[string]string{"type": "json_object"}
		}
		body, err := json.Marshal(request)
		if err != nil {
			p.t.Error(err)
		}
		reply, outcome := p.streamOrLeave(ctx, rng, string(body), choices)
		if outcome != "finished" {
			return outcome
		}
		messages = append(messages, message{"role": "assistant", "content": reply})
	}
	return "finished"
}

// streamOrLeave returns the first choice. A tenth of its calls disconnect, in the queue or during the reply.
func (p *serverProcess) streamOrLeave(ctx context.Context, rng *rand.Rand, body string, choices int) (reply, outcome string) {
	ctx, leave := context.WithCancel(ctx)
	defer leave()
	leaves := rng.IntN(20)
	if leaves == 0 {
		defer time.AfterFunc(time.Duration(rng.IntN(300))*time.Millisecond, leave).Stop()
	}
	response, err := p.open(ctx, "/v1/chat/completions", body)
	var line string
	if err == nil {
		defer response.Body.Close()
		for lines := bufio.NewScanner(response.Body); lines.Scan(); {
			var event struct {
				Choices []struct {
					Index  int
					Delta  struct{ Content string }
					Reason string `json:"finish_reason"`
				}
			}
			switch line = lines.Text(); {
			case response.StatusCode == 429 && strings.Contains(line, "queue_full"):
				return "", "refused"
			case response.StatusCode == 400 && strings.Contains(line, "context_length_exceeded"):
				return "", "too long"
			case line == "data: [DONE]" && choices == 0:
				return reply, "finished"
			case leaves == 1 && reply != "":
				return "", "left"
			case json.Unmarshal([]byte(strings.TrimPrefix(line, "data: ")), &event) != nil || len(event.Choices) == 0:
			case event.Choices[0].Reason != "":
				choices--
			case event.Choices[0].Index == 0:
				reply += event.Choices[0].Delta.Content
			}
		}
	}
	if leaves == 0 && ctx.Err() != nil {
		return "", "left"
	}
	p.t.Errorf("a reply ended with %.300q and %v", line, err)
	return "", "failed"
}
