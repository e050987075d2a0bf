//go:build ebbgpu

package core_test

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/test/gputest"
)

// The tag ebbgpu runs these tests on a GPU, but for those that are about the host.
var onHostOnly = map[string]string{
	"It uses borrowed slices or files, which a GPU cannot": `WhatTheTapeFollows OnlyWhatIsNeededRunsEarly Borrow BadUpdatesChangeNothing
		IntoAllocatesAndCopiesNothing OverlapIsJudgedByAddress OverHostData WrittenValuesLeaveAMappedFile ReadFileIsFinal`,
	"It is about the host's limit and its messages": `ProcessLimit NestedBudgets SizesThatCannotBe`,
	"On a GPU, Concat doubles a block that it could lengthen on the host": `ConcatLoopCopiesLinearly GrowsWhereItLies GrowthIsCharged
		APrefixDoesNotKeep ManyGrowingTensors ObviousLoopsPeak`,
	"It measures the host's memory or threads": `NoGoAllocation DoNotAllocate Millions Spike Holes SizesThatOnlyGrow FewMappings ShortLived
		Careless CostNothing MarginGrows`,
	"It is about the built-in engine": `WhatFuses RandomChains RandomProgramsMatchEager ChainWritesStraight ChainFailsAs SmallResultIsReusedWhole
		Midway WindowsStop`,
}

func init() {
	newScope = func(t testing.TB, opts ...ebb.Option) ebb.Scope {
		t.Helper()
		name, _, _ := strings.Cut(t.Name(), "/")
		for _, reason := range slices.Sorted(maps.Keys(onHostOnly)) {
			if regexp.MustCompile(strings.Join(strings.Fields(onHostOnly[reason]), "|")).MatchString(name) {
				t.Skip(reason)
			}
		}
		return gputest.Scope(t, opts...)
	}
}
