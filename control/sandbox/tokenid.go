package sandbox

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/base32"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"
)

// A preview token's ID is "pt-", its expiry in 10 hexadecimal digits, and 14 letters and digits. The expiry
// lets a revocation be dropped once the token has expired. Nothing else of a token is stored, so the ID
// also has to show which sandbox it is for: its last 14 characters are 7 random ones, a mark and a
// checksum. In the first release all 14 were random.
var tokenID = regexp.MustCompile(`^pt-([0-9a-f]{10})[a-z2-7]{14}$`)

const (
	tokenIDHead  = len("pt-") + 10 + 7
	checksumMark = "77"
)

// NewTokenID returns the ID of a new preview token, with no checksum.
//
// Deprecated: use NewTokenIDFor.
func NewTokenID(expires time.Time) string { return randomTokenID(expires) }

func randomTokenID(expires time.Time) string {
	return fmt.Sprintf("pt-%010x%s", expires.Unix(), strings.ToLower(rand.Text()[:14]))
}

// NewTokenIDFor returns the ID of a new preview token for a sandbox.
func NewTokenIDFor(sandbox uuid.UUID, expires time.Time) string {
	head := randomTokenID(expires)[:tokenIDHead]
	return head + checksumMark + tokenChecksum(sandbox, head)
}

func tokenChecksum(sandbox uuid.UUID, head string) string {
	sum := sha256.Sum256(append(sandbox[:], head...))
	return strings.ToLower(base32.StdEncoding.EncodeToString(sum[:])[:5])
}

// TokenIDFits reports whether id is that of a token for the sandbox. sure is false for an ID that may be from the first
// release, which has no checksum.
func TokenIDFits(id string, sandbox uuid.UUID) (fits, sure bool) {
	if !tokenID.MatchString(id) {
		return false, true
	}
	marked, summed := strings.HasPrefix(id[tokenIDHead:], checksumMark), strings.HasSuffix(id, tokenChecksum(sandbox, id[:tokenIDHead]))
	return marked && summed, marked || summed
}

// TokenExpiry returns when the preview token with this ID expires, or zero if it is no such ID.
func TokenExpiry(id string) time.Time {
	parts := tokenID.FindStringSubmatch(id)
	if parts == nil {
		return time.Time{}
	}
	seconds, _ := strconv.ParseInt(parts[1], 16, 64) // The pattern has checked it.
	return time.Unix(seconds, 0).UTC()
}
