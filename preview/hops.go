package preview

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

// This file has what RFC 9110, section 7.6, asks of a gateway beyond dropping the headers of one connection.

// noteHop adds the edge to the request's Via, and counts it against Max-Forwards.
func noteHop(in, out *http.Request) {
	via := "1.1 rouse"
	if in.ProtoMajor > 1 {
		via = fmt.Sprint(in.ProtoMajor, " rouse")
	} else if in.ProtoMinor == 0 {
		via = "1.0 rouse"
	}
	out.Header["Via"] = append(slices.Clip(out.Header["Via"]), via)
	if hops, limited := hopsLeft(in); limited {
		out.Header["Max-Forwards"] = []string{strconv.FormatUint(hops-1, 10)}
	}
}

// hopsLeft reads Max-Forwards, which only OPTIONS and TRACE can have.
func hopsLeft(r *http.Request) (hops uint64, limited bool) {
	if r.Method != http.MethodOptions && r.Method != http.MethodTrace {
		return 0, false
	}
	hops, err := strconv.ParseUint(r.Header.Get("Max-Forwards"), 10, 64)
	return hops, err == nil
}

// answerAsLastHop answers a request that may go no further. It does not echo a TRACE, which would show scripts the request's cookies.
func answerAsLastHop(w http.ResponseWriter, r *http.Request) error {
	if w.Header().Set("Allow", http.MethodOptions); r.Method == http.MethodTrace {
		return sandbox.Errorf(sandbox.CodeMethodNotAllowed, "Max-Forwards is 0, and the edge itself does not answer TRACE")
	}
	w.WriteHeader(http.StatusNoContent)
	return nil
}
