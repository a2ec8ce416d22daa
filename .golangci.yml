version: "2"
run:
  build-tags: [interop]
linters:
  default: standard
  enable:
    - bodyclose # an HTTP body left open holds its connection
    - copyloopvar
    - durationcheck
    - errorlint # errors wrap with %w, and are compared with errors.Is
    - gocheckcompilerdirectives
    - nilnesserr
    - nolintlint
    - unconvert
    - usestdlibvars
    - wastedassign
  settings:
    errcheck:
      # Printing for a person, and closing what was only read, have no failure to act on.
      exclude-functions:
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
        - (io.ReadCloser).Close
        - (net.Conn).Close
        - (net.Listener).Close
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    rules:
      - linters: [errcheck]
        source: '^\s*defer .*\.Close(Now)?\(\)$'
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
