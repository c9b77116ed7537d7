package main

import (
	"bytes"
	"fmt"
	"html"
	"math"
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

// point is the milliseconds of a wake with some memory in use.
type point struct {
	megabytes int
	took      float64
}

// plotCurves draws the wake time of today's build, and then that of the release, against the memory in use.
func plotCurves(curves [2][]point) []byte {
	const width, height, left, right, top, bottom, step = 640, 340, 70, 530, 20, 290, 500
	var slowest float64
	for _, p := range slices.Concat(curves[0], curves[1]) {
		slowest = max(slowest, math.Ceil(p.took/step)*step)
	}
	x := func(p point) int { return left + (right-left)*p.megabytes/curves[0][len(curves[0])-1].megabytes }
	y := func(took float64) float64 { return bottom - (bottom-top)*took/slowest }
	svg := new(bytes.Buffer)
	fmt.Fprintf(svg, `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" font-family="sans-serif" font-size="13">
<title>Time to the first byte from hibernated, against the memory in use</title>
<rect width="100%%" height="100%%" fill="#fff"/>
<text x="%d" y="%d" text-anchor="middle">Memory in use, in MB</text>
`, width, height, (left+right)/2, height-8)
	for took := 0.0; took <= slowest; took += step {
		fmt.Fprintf(svg, `<path d="M%d %.0fH%d" stroke="#ddd"/><text x="%d" y="%.0f" text-anchor="end" fill="#555">%.0f ms</text>`+"\n", left, y(took), right, left-8, y(took)+4, took)
	}
	for _, p := range curves[0] {
		fmt.Fprintf(svg, `<text x="%d" y="%d" text-anchor="middle" fill="#555">%d</text>`+"\n", x(p), bottom+20, p.megabytes)
	}
	for i, curve := range curves {
		colour, last := []string{"#2a6fb5", "#888"}[i], curve[len(curve)-1]
		fmt.Fprintf(svg, `<polyline fill="none" stroke="%s" stroke-width="2" points="`, colour)
		for _, p := range curve {
			fmt.Fprintf(svg, "%d,%.0f ", x(p), y(p.took))
		}
		fmt.Fprintf(svg, `"/><text x="%d" y="%.0f" fill="%s">%s</text>`+"\n", right+10, y(last.took)+4, colour, []string{"Rouse", "First release"}[i])
		for _, p := range curve {
			fmt.Fprintf(svg, `<circle cx="%d" cy="%.0f" r="3" fill="%s"/>`, x(p), y(p.took), colour)
		}
	}
	svg.WriteString("\n</svg>\n")
	return svg.Bytes()
}
