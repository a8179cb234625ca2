package httpx

import (
	"compress/gzip"
	"fmt"
	"io"
	"strings"
)

// decoded undoes a Content-Encoding, which a server may use unasked (RFC 9110, section 12.5.3).
type decoded struct {
	Response
	plain io.Reader // made by the first Read, since making it reads
}

func decode(resp Response) Response {
	if coding := resp.Header("Content-Encoding"); coding == "" || strings.EqualFold(coding, "identity") {
		return resp
	}
	return &decoded{Response: resp}
}

func (d *decoded) Read(p []byte) (int, error) {
	if d.plain == nil {
		if coding := d.Header("Content-Encoding"); !isGzip(coding) {
			return 0, fmt.Errorf("its Content-Encoding is %.20q, and only gzip can be read", coding)
		}
		plain, err := gzip.NewReader(d.Response)
		if err != nil {
			return 0, err
		}
		d.plain = plain
	}
	return d.plain.Read(p)
}

func isGzip(coding string) bool {
	return strings.EqualFold(coding, "gzip") || strings.EqualFold(coding, "x-gzip")
}

// Readable returns the part of an Accept-Encoding value that a Client can decode.
func Readable(accept string) string {
	var kept []string
	for offer := range strings.SplitSeq(accept, ",") {
		coding, _, _ := strings.Cut(offer, ";")
		if coding = strings.TrimSpace(coding); isGzip(coding) || strings.EqualFold(coding, "identity") {
			kept = append(kept, strings.TrimSpace(offer))
		}
	}
	return strings.Join(kept, ", ")
}
