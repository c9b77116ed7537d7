package preview

import (
	"net/http"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

// words tell a visitor what has happened, and what to do. A visitor may know nothing of sandboxes.
type words struct{ heading, happened, advice string }

const (
	tellOwner = "If this lasts, tell the app's owner."
	// noPort is the detail of a 404 for an address that starts with a sandbox's ID.
	noPort = "the address has no port; a preview's host name is PORT-ID.DOMAIN"
)

// pages has the kind and the words for each code that has a page of its own.
var pages = map[sandbox.Code]struct {
	kind string
	words
}{
	sandbox.CodeWaking:         {"waking", words{"Waking up", "This app was asleep, and is taking longer than usual to start.", ""}},
	sandbox.CodeNotListening:   {"not_listening", words{"The app is not ready yet", "It is probably still starting.", tellOwner}},
	sandbox.CodeNotRunning:     {"not_running", words{"This app is not running", "It does not start by itself.", "Ask its owner to start it."}},
	sandbox.CodeAsleep:         {"not_running", words{"This app is asleep", "Its owner has chosen that this address does not wake it.", "Open another of its pages first."}},
	sandbox.CodeUnauthorized:   {"unauthorized", isPrivate.words},
	sandbox.CodeNotFound:       {"not_found", words{"No such preview", "The address is wrong, or its app has been deleted.", "Check the address, or ask the person who shared it."}},
	sandbox.CodeForbidden:      {"error", words{"This address has no web page", "It leads to a port for another kind of program, such as a database.", "Check the address with the app's owner."}},
	sandbox.CodeFailed:         {"error", words{"The app could not be started", "It has crashed, or its machine does not start.", tellOwner}},
	sandbox.CodeTooManyHeld:    {"error", words{"Too many people are waiting", "The app is starting, and its queue is full.", ""}},
	sandbox.CodeBadGateway:     {"error", words{"The app did not answer", "It hung up, or its answer could not be read.", tellOwner}},
	sandbox.CodeInterrupted:    {"error", words{"Your request was cut short", "The app was put to sleep, was stopped or failed before it had answered.", ""}},
	sandbox.CodeRequestTimeout: {"error", words{"Your upload was cut short", "Nothing arrived from your browser for a minute.", "Check your connection."}},
}

func wordsFor(problem sandbox.Problem) words {
	for _, denial := range denials {
		if problem.Detail == denial.detail {
			return denial.words
		}
	}
	switch page, known := pages[problem.Code]; {
	case problem.Detail == noPort:
		return words{"This address is missing its port", "A preview's address starts with a port number and a dash, such as 3000-.", "Put the app's port in front, or ask its owner for the whole address."}
	case known:
		return page.words
	case problem.Retryable:
		return words{"The app is out of reach for now", "The fault is with the service that hosts it.", tellOwner}
	}
	return words{"The app could not be opened", "The service that hosts it could not pass on your request.", tellOwner}
}

// outcomeOf says what has become of a form, and whether to send it again. For any other request it says whether to reload.
func outcomeOf(problem sandbox.Problem, method string) string {
	mayHaveArrived := problem.Status == http.StatusBadGateway || problem.Status == http.StatusRequestTimeout || problem.Code == sandbox.CodeInternal
	switch {
	case method == http.MethodGet && mayHaveArrived:
		return "Reload the page to try again."
	case method == http.MethodGet:
		return ""
	case mayHaveArrived:
		return "What you sent may have reached the app, whole or in part. Check there before you send it again."
	case problem.Retryable:
		return "What you sent has not reached the app. Reload the page to send it again."
	}
	return "What you sent has not reached the app."
}
