package hub

import (
	"net/url"
	"regexp"
	"strings"
)

// An address is a model on the hub, as a user wrote it.
type address struct {
	model    string
	revision string // from a URL, or ""
	// file and tag choose among GGUF files, and at most one is set.
	file, tag string
}

var (
	hubURL = regexp.MustCompile(`^((?i:(https?://)?(www\.)?(huggingface|hf)\.co/)|hf://)`)
	// A page's path has the revision, and then a file if it is not the list of files.
	pagePath = regexp.MustCompile(`^(?:blob|resolve|tree)/(refs/(?:pr|convert)/[^/]+|[^/]+)(?:/(.*))?$`)
	tagName  = regexp.MustCompile(`^\w[\w.-]*$`)
)

// parseAddress reads OWNER/NAME, alone or followed by :TAG or /FILE.gguf, and the hub's URLs.
func parseAddress(text string) (a address, ok bool) {
	prefix := hubURL.FindString(text)
	if text = text[len(prefix):]; prefix != "" {
		u, err := url.Parse("/" + text)
		if err != nil {
			return a, false
		}
		text, a.file = strings.Trim(u.Path, "/"), u.Query().Get("show_file_info")
	}
	if parts := strings.SplitN(text, "/", 3); len(parts) < 3 {
		a.model, a.tag = cutTag(text)
	} else if page := pagePath.FindStringSubmatch(parts[2]); page == nil || prefix == "" {
		a.model, a.file, ok = parts[0]+"/"+parts[1], parts[2], isGGUF(parts[2])
		return a, ok && isModelName(a.model) && isRelativePath(a.file)
	} else if a.model, a.revision = parts[0]+"/"+parts[1], page[1]; page[2] != "" {
		a.file = page[2]
	}
	if isGGUF(a.tag) {
		a.file, a.tag = a.tag, ""
	}
	if isGGUF(a.model) && !strings.Contains(a.model, "/") {
		return a, false // a file that is missing, since no model without an owner has such a name
	}
	return a, isModelName(a.model) && (a.file == "" || isGGUF(a.file) && isRelativePath(a.file))
}

// cutTag splits NAME:TAG. Ollama writes the tag "latest" for none.
func cutTag(text string) (name, tag string) {
	at := strings.LastIndexByte(text, ':')
	if at < 0 || !tagName.MatchString(text[at+1:]) {
		return text, ""
	} else if text[at+1:] == "latest" {
		return text[:at], ""
	}
	return text[:at], text[at+1:]
}
