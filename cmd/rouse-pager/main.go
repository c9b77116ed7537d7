// Command rouse-pager loads the memory of a sandbox that is waking. The host daemon starts it.
package main

import "github.com/rouse-proxy/rouse/internal/pager"

func main() { pager.Run() }
