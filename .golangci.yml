version: "2"
run:
  build-tags: [interop, chaos]
  allow-parallel-runners: true
linters:
  default: standard
  enable: [copyloopvar, errorlint, misspell, nolintlint, unconvert, usestdlibvars, wastedassign]
  settings:
    errcheck:
      exclude-functions:
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
        - (io.Closer).Close
        - (net.Conn).Close
        - (net.Listener).Close
    errorlint:
      errorf: false
    staticcheck:
      # ST1005: many error texts are Kafka's own sentences, which scripts match.
      checks: [all, -ST1005, -ST1003]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
formatters:
  enable: [gofmt]
