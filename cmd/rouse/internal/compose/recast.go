package compose

import "encoding/json"

// recast converts between a type of package sandbox, which has the server's own rules, and its twin in the SDK.
// The SDK's types are generated from the server's, so the two have the same JSON.
func recast[To any](from any) (to To) {
	data, _ := json.Marshal(from)
	_ = json.Unmarshal(data, &to)
	return to
}
