// Package command is the main function that the development programs share.
package command

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"
)

// Main calls run and exits with its result. A signal to stop only cancels the context, so that
// run's deferred clean-up happens.
func Main(run func(context.Context) error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	// Without this, output to a closed pipe ends the process on the spot.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	err := run(ctx)
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "Error:", err)
		os.Exit(1)
	}
}
