package preview

import (
	"net/http"
	"slices"
	"time"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

// A denial is one reason for a 401: what a program is told, and what a visitor is.
type denial struct {
	detail string
	words
}

const askAgain = "Ask the person who shared it for a new link."

var (
	isPrivate = denial{"this port of the sandbox is private; open it with a share link, or send a token as " + TokenHeader,
		words{"This preview is private", "It opens only with a share link.", "Ask its owner for one. If you have just followed one, open it in a tab of its own, and allow cookies."}}
	hasExpired = denial{"the link or token has expired; ask for a new one",
		words{"This link has expired", "The share link that you came by was for a limited time.", askAgain}}
	wasRevoked = denial{"the link or token was revoked; ask for a new one",
		words{"This link was revoked", "The app's owner has withdrawn the share link that you came by.", askAgain}}
	forOtherPort = denial{"the link or token is for another port of this sandbox",
		words{"This link is for another port", "Each share link opens one port, which is the number at the start of the address.", "Use the link as you got it, or ask for one to this port."}}
	isUnknown = denial{"the link or token is not for this port of this sandbox, or is not whole",
		words{"This link does not open this address", "It is for another port or another app, or a part of it is missing.", "Check that you have copied all of it, or ask for a new link."}}
	fromOtherSite = denial{"a share link's cookie does not count in a request from another site; put ?" + TokenParameter + "= in the address that the site calls, or make the port public",
		words{"Another site sent you here with a form", "A private preview takes no form from another site, which could be acting in your name.",
			"If you were signing in, tell the app's owner. They can have the sign-in come back by a redirect, add a token to its address, or make the port public."}}
	fromHiddenOrigin = denial{"a share link's cookie does not count in a request with Origin: null; give the page the referrer policy same-origin, or serve previews over HTTPS",
		words{"This form does not say where it is from", "A private preview takes only its own pages' forms, and your browser has hidden this one's page.",
			"Tell the app's owner. They can serve previews over HTTPS, give the page the referrer policy same-origin, or have a sign-in come back by a redirect."}}
	inFrame = denial{"this frame has no share link's cookie; give the frame the link itself as its address",
		words{"This preview is private", "A frame needs a share link as its own address, and a browser that lets it keep a cookie.", "Open the share link in a tab of its own."}}
	forManifest = denial{detail: `a browser sends no cookie for a web manifest; give its <link> crossorigin="use-credentials"`}

	denials = []denial{isPrivate, hasExpired, wasRevoked, forOtherPort, isUnknown, fromOtherSite, fromHiddenOrigin, inFrame}
)

func (d denial) err() error { return sandbox.Errorf(sandbox.CodeUnauthorized, "%s", d.detail) }

// whyNot says why a token does not open a port. It claims only what a signature proves.
func (s Signer) whyNot(token string, record *sandbox.Record, port int) error {
	const generationsTried = 16
	for generation := record.TokenGeneration; generation >= max(0, record.TokenGeneration-generationsTried); generation-- {
		if !s.signed(token, record, port, generation) {
			continue
		}
		revoked := generation != record.TokenGeneration || slices.Contains(record.RevokedTokens, idOf(token))
		if revoked && time.Now().Before(sandbox.TokenExpiry(idOf(token))) {
			return wasRevoked.err()
		}
		return hasExpired.err()
	}
	if slices.ContainsFunc(record.Ports, func(other sandbox.Port) bool { return s.signed(token, record, other.Port, record.TokenGeneration) }) {
		return forOtherPort.err()
	}
	return isUnknown.err()
}

// whyNoToken says why a request has no token that counts, although its browser may have followed a share link.
func (g *Gate) whyNoToken(r Request) error {
	switch {
	case r.Header.Get("Sec-Fetch-Dest") == "manifest":
		return forManifest.err()
	case r.Header.Get("Origin") == "null" && r.Header.Get("Sec-Fetch-Site") == "":
		return fromHiddenOrigin.err()
	case !g.isOwnPage(r):
		return fromOtherSite.err()
	case r.Header.Get("Sec-Fetch-Dest") == "iframe" && r.Method == http.MethodGet:
		return inFrame.err()
	}
	return isPrivate.err()
}
