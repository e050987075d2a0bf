package chat

import (
	"errors"
	"slices"
	"strings"

	"github.com/ebbml/ebb/generate"
)

// Examples turns a conversation into training data for [generate.Loss]. Only the assistant's tokens
// are learned: each reply up to its end token, after the very prompt that the model would be given.
// Of the options, it uses those that change the prompt, such as Tools.
//
// The result is one example, unless the template rewrites earlier turns, as Qwen3's drops their
// thinking. A new example then starts at each reply whose prompt does not continue the last.
// Errors are as for [Template.Prepare].
func (t *Template) Examples(messages []Message, opts Options) (examples []generate.Example, err error) {
	// This also checks the messages after the last reply.
	if _, err := t.checkAndRender(messages, &opts, false); err != nil {
		return nil, err
	}
	for i, m := range messages {
		if m.Role != Assistant {
			continue
		} else if i == 0 {
			return nil, invalidf("the conversation starts with the assistant, who has nothing to reply to")
		}
		ids, start, err := t.lastReply(messages[:i+1], &opts)
		if err != nil {
			return nil, err
		}
		e := generate.Example{IDs: ids, Learned: make([]bool, len(ids))}
		for at := start; at < len(ids); at++ {
			e.Learned[at] = true
		}
		if last := len(examples) - 1; last >= 0 && commonPrefix(examples[last].IDs, ids[:start]) == len(examples[last].IDs) {
			copy(e.Learned, examples[last].Learned)
			examples = examples[:last]
		}
		examples = append(examples, e)
	}
	if examples == nil {
		return nil, invalidf("the conversation has no message of the assistant, so there is nothing to learn")
	}
	return examples, nil
}

// lastReply returns the tokens of a conversation that ends with a reply, and where that starts.
func (t *Template) lastReply(messages []Message, opts *Options) (ids []int, start int, err error) {
	last := len(messages) - 1
	prompt, err := t.checkAndRender(messages[:last], opts, true)
	if err != nil {
		return nil, 0, err
	}
	whole, err := t.checkAndRender(messages, opts, false)
	if err != nil {
		return nil, 0, err
	}
	if !strings.HasPrefix(join(whole), join(prompt)) {
		return nil, 0, refusef(errors.ErrUnsupported, "the chat template does not write message %d after the prompt that asks for it, so the reply's tokens cannot be told apart", last)
	}
	read, promptErr := t.tokenizer.EncodeParts(prompt...)
	ids, err = t.tokenizer.EncodeParts(whole...)
	if err = errors.Join(promptErr, err); err != nil {
		return nil, 0, invalidf("the conversation cannot be encoded: %w", err)
	}
	// The prompt's last token may have merged with the reply's first.
	start = commonPrefix(read, ids)
	// A reply stops at its end token, and what the template adds after that is not the model's to write.
	if end := slices.IndexFunc(ids[start:], func(id int) bool { return slices.Contains(t.ends, id) }); end >= 0 {
		ids = ids[:start+end+1]
	}
	if len(ids) > t.spec.Context {
		return nil, 0, refusef(generate.ErrTooLong, "the conversation has %d tokens, and the model's context is %d", len(ids), t.spec.Context)
	}
	return ids, start, nil
}

func commonPrefix(a, b []int) (n int) {
	for n < min(len(a), len(b)) && a[n] == b[n] {
		n++
	}
	return n
}
