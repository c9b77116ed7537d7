package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
)

// ledger takes numbered writes in a file that never grows. The file has how many there have been, and the latest numbers.
// A write adds n, and drops the numbers before the one that its client has last had acknowledged. The answer is
// this process's own count of writes, and then the file. Nothing is synced, since a sleep has to do that.
func ledger(w http.ResponseWriter, r *http.Request) {
	mu.Lock()
	defer mu.Unlock()
	file, err := os.OpenFile("/ledger", os.O_RDWR|os.O_CREATE, 0o644)
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	defer file.Close()
	text, readErr := io.ReadAll(file)
	fields := strings.Fields(cmp.Or(string(text), "0 0"))
	total, _ := strconv.Atoi(fields[0]) // The client checks it.
	numbers := fields[1:]
	numbers = append(numbers[max(0, slices.Index(numbers, r.URL.Query().Get("after"))):], r.URL.Query().Get("n"))
	line := fmt.Sprint(total+1, " ", strings.Join(numbers, " "))
	if _, err = file.WriteAt(fmt.Appendf(nil, "%-1024s", line), 0); errors.Join(readErr, err) != nil {
		http.Error(w, errors.Join(readErr, err).Error(), http.StatusInternalServerError)
		return
	}
	fmt.Fprint(w, count.Add(1), " ", line)
}
