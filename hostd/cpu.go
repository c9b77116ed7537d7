package hostd

import (
	"regexp"
	"slices"
	"strings"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

// instructionSet matches the CPU features that a program chooses its code by, on amd64 and then on arm64.
var instructionSet = regexp.MustCompile(`^(ADX|AES|AMX|APX|AVX|BMI|CLMUL|CX16|F16C|FMA|GFNI|LZCNT|MOVBE|MOVDIR|POPCNT|RDRAND|RDSEED|RDTSCP|SHA|SS+E[0-9]|VAES|VPCLMUL|XOP|XSAVE|` +
	`ASIMD|ATOMICS|CRC32|FCMA|FPHP|JSCVT|LRCPC|PMULL|SM[34]|SVE)`)

// instructionSets keeps only the CPU features that are instruction sets. A microcode update changes the others, such as
// mitigations, and that must not invalidate the memory images of hibernated sandboxes.
func instructionSets(features []string) sandbox.Features {
	return sandbox.Features(strings.Join(slices.DeleteFunc(features, func(name string) bool { return !instructionSet.MatchString(name) }), " "))
}
