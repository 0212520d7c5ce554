package main

import (
	"fmt"
	"strings"
)

func heading(title string, columns ...string) {
	fmt.Printf("\n## %s\n\n", title)
	row(columns...)
	fmt.Println(strings.Repeat("|---", len(columns)) + "|")
}

func row(cells ...string) { fmt.Println("| " + strings.Join(cells, " | ") + " |") }

func costHeading(title string) {
	heading(title, "Work", "Time", "Requests", "Transferred", "Provider CPU", "Provider memory")
}

func seconds(c cost) string { return fmt.Sprintf("%.2f s", c.wall.Seconds()) }

func costRow(work string, c cost) {
	cpu, memory := "", ""
	if c.provider.peakKiB > 0 {
		cpu, memory = fmt.Sprintf("%.1f s", c.provider.cpu.Seconds()), fmt.Sprintf("%.0f MB", float64(c.provider.peakKiB)*1024/1e6)
	}
	row(work, seconds(c), fmt.Sprint(c.requests), fmt.Sprintf("%.2f MB", float64(c.bytes)/1e6), cpu, memory)
}

func (l lifeCycle) rows(name string) {
	costRow(name+": apply", l.apply)
	costRow(name+": plan", l.plan)
	costRow(name+": destroy", l.destroy)
}

// comparedRows shows Berth's cost, and the official provider's if it was measured.
func (b *bench) comparedRows(work string, ours, theirs cost) {
	costRow(work, ours)
	if b.withPeer {
		costRow("- the official provider", theirs)
		ratio := func(a, b float64) string { return fmt.Sprintf("**%.3f**", a/b) }
		row("- ratio", ratio(ours.wall.Seconds(), theirs.wall.Seconds()), ratio(float64(ours.requests), float64(theirs.requests)),
			ratio(float64(ours.bytes), float64(theirs.bytes)), "", "")
	}
}
