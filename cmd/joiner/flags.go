package main

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/joiner-aks/joiner/engine/apis"
)

// durationFlag is a duration above zero, whose errors say how to write one.
type durationFlag struct{ value *time.Duration }

func positive(value *time.Duration, initial time.Duration) durationFlag {
	*value = initial
	return durationFlag{value}
}

func (d durationFlag) Type() string { return "duration" }

func (d durationFlag) String() string {
	if *d.value == 0 {
		return ""
	}
	return d.value.String()
}

func (d durationFlag) Set(text string) (err error) {
	if *d.value, err = time.ParseDuration(text); err != nil || *d.value <= 0 {
		return errors.New("give a time above zero with its unit, such as 90s, 30m or 48h")
	}
	return nil
}

// priceFlag is dollars an hour, with or without the sign and the unit.
type priceFlag struct{ value *apis.Price }

func (p priceFlag) Type() string   { return "dollars" }
func (p priceFlag) String() string { return "" }

func (p priceFlag) Set(text string) error {
	n, err := strconv.ParseFloat(strings.TrimSuffix(strings.TrimPrefix(text, "$"), "/h"), 64)
	if err != nil {
		return errors.New("give dollars an hour, such as 2 or 0.50")
	}
	*p.value = apis.Price(n)
	return nil
}

// takes checks the number of arguments; most is -1 for any number.
func takes(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) < least || most >= 0 && len(args) > most {
			return usageError{fmt.Errorf("wrong number of arguments\nUsage: %s", cmd.UseLine())}
		}
		return nil
	}
}
