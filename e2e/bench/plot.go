package main

import (
	"bytes"
	"fmt"
	"html"
	"slices"
)

// plot draws each ratio that has an aim as a bar, with marks at its target and its aim.
func plot(rows []row) []byte {
	const width, left, top, step, perUnit, most = 860, 370, 52, 24, 135, 3.2
	rows = slices.DeleteFunc(slices.Clone(rows), func(r row) bool { return r.goal.aim == 0 })
	bottom := top + step*len(rows)
	x := func(ratio float64) float64 { return left + perUnit*min(ratio, most) }

	svg := new(bytes.Buffer)
	fmt.Fprintf(svg, `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" font-family="sans-serif" font-size="13">
<title>Rouse against its baselines</title>
<rect width="100%%" height="100%%" fill="#fff"/>
<text x="12" y="22"><tspan fill="#1b7f4d">■ more is better</tspan><tspan dx="18" fill="#2a6fb5">■ less is better</tspan><tspan dx="18" fill="#c22">| target</tspan><tspan dx="18">○ aim</tspan></text>
`, width, bottom+12)
	for ratio := range 4 {
		fmt.Fprintf(svg, `<path d="M%.0f %dV%d" stroke="#ccc"/><text x="%.0[1]f" y="%[4]d" text-anchor="middle" fill="#555">%dx</text>`+"\n",
			x(float64(ratio)), top-4, bottom, top-9, ratio)
	}
	for i, r := range rows {
		y, colour := top+step*i, "#2a6fb5"
		if r.goal.atLeast {
			colour = "#1b7f4d"
		}
		fmt.Fprintf(svg, `<text x="%d" y="%d" text-anchor="end">%s</text>`, left-10, y+16, html.EscapeString(r.measure))
		fmt.Fprintf(svg, `<rect x="%d" y="%d" width="%.1f" height="14" fill="%s"/>`, left, y+5, x(r.ratio)-left, colour)
		fmt.Fprintf(svg, `<path d="M%.1f %dv20" stroke="#c22" stroke-width="2"/>`, x(r.goal.limit), y+2)
		fmt.Fprintf(svg, `<circle cx="%.1f" cy="%d" r="4" fill="#fff" stroke="#000"/>`, x(r.goal.aim), y+12)
		fmt.Fprintf(svg, `<text x="%d" y="%d" text-anchor="end">%s</text>`+"\n", width-10, y+16, r.result)
	}
	svg.WriteString("</svg>\n")
	return svg.Bytes()
}
