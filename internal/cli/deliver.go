package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/mcpquake/mcpquake/internal/base/oserr"
	"github.com/mcpquake/mcpquake/internal/base/progress"
	"github.com/mcpquake/mcpquake/internal/config/scenario"
	"github.com/mcpquake/mcpquake/results"
)

// work produces a result, which may be partial and come with an error.
type work func(context.Context, *results.Folder, *progress.Display) (*results.Result, error)

// deliver makes the folder, does the work, then saves and prints whatever came
// of it. It saves first, so that a closed pipe loses nothing.
func deliver(cmd *cobra.Command, sc *scenario.Scenario, do work) error {
	folder, err := results.Create(sc.Out)
	if err != nil {
		return Usage(err)
	}
	ctx := cmd.Context()
	display := progress.New(cmd.ErrOrStderr(), isTerminal(cmd.ErrOrStderr()))
	result, err := do(ctx, folder, display)
	interrupted := ctx.Err() != nil
	display.Close()
	if result == nil {
		folder.Discard()
		if err == nil {
			err = errors.New("the run gave no result")
		}
		if interrupted {
			return &exit{exitInterrupted, errors.New("interrupted before there was a result")}
		}
		return err
	}
	result.Scenario = nameOf(cmd, sc)
	if interrupted {
		result.Partial = cmp.Or(result.Partial, "interrupted")
	} else if err != nil {
		result.Partial = cmp.Or(result.Partial, err.Error())
	}
	sc.Decide(result)

	saveErr := folder.Save(result)
	savedIn := folder.Path()
	if saveErr != nil {
		savedIn = ""
		result.Partial = cmp.Or(result.Partial, "it could not be saved")
		result.Decide()
	}
	verdict := Show(cmd, result, sc.JSON, savedIn)
	switch {
	case interrupted:
		return &exit{exitInterrupted, saveErr}
	case result.Verdict == results.Fail:
		// A failure that was seen stands, whatever went wrong after it.
		return &exit{results.Fail.ExitCode(), errors.Join(err, saveErr)}
	case err != nil || saveErr != nil:
		return errors.Join(err, saveErr)
	case sc.Gate.ForgivesDoubt && measured(result):
		// Only the verdict's own exit is forgiven, not a failure to print it.
		if _, ok := errors.AsType[*exit](verdict); ok {
			return nil
		}
	}
	return verdict
}

// measured tells a doubt from a run that broke, or in which a side never answered or never completed a journey.
func measured(result *results.Result) bool {
	unfinished := func(j results.Journey) bool { return j.Started > 0 && j.Completed == 0 }
	return result.Partial == "" && !slices.ContainsFunc(result.Arms, func(arm results.Arm) bool {
		return arm.Calls.OK == 0 || arm.Journeys != nil && slices.ContainsFunc(arm.Journeys.ByName, unfinished)
	})
}

// Show prints a result and the folder that it is saved in, if any, and returns
// what a verb returns to exit with its verdict. With asJSON, stdout holds
// result.json and nothing else.
func Show(cmd *cobra.Command, result *results.Result, asJSON bool, savedIn string) error {
	screen := cmd.OutOrStdout()
	var err error
	if asJSON {
		screen = cmd.ErrOrStderr()
		err = results.Render(cmd.OutOrStdout(), result, "json")
	}
	if screenErr := results.Screen(screen, result, wantsColour(screen)); !asJSON {
		err = screenErr
	}
	if savedIn != "" {
		say(screen, "Results: "+savedIn)
	}
	// A reader that has seen enough, such as head, does not change the verdict.
	if err != nil && !oserr.BrokenPipe(err) {
		return fmt.Errorf("cannot print the result: %w", err)
	}
	if code := result.Verdict.ExitCode(); code != 0 {
		return &exit{code: code}
	}
	return nil
}
