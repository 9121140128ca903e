name: benchmarks

on:
  schedule:
    - cron: "17 3 * * 1"
  workflow_dispatch:

permissions:
  contents: read

concurrency: benchmarks

jobs:
  suite:
    # Hosted runners differ from run to run. For tighter limits, set BENCH_RUNNER and BENCH_THRESHOLD.
    runs-on: ${{ vars.BENCH_RUNNER || 'ubuntu-latest' }}
    timeout-minutes: 180
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: make install
      - name: Fetch the history
        run: |
          if git fetch origin benchmark-history; then
            git worktree add -B benchmark-history history FETCH_HEAD
          else
            git worktree add --orphan -b benchmark-history history
          fi
      - name: Run the suite
        # A broken benchmark exits with 1. It is published too, and fails the job in the last step.
        run: .venv/bin/zoo bench run --quick --machine ci --out history/bench || [ $? = 1 ]
      - name: Write the site
        id: report
        continue-on-error: true
        env:
          THRESHOLD: ${{ vars.BENCH_THRESHOLD || '0.25' }}
        run: .venv/bin/zoo bench report history/bench --site --threshold "$THRESHOLD"
      - name: Keep the history
        working-directory: history
        run: |
          cat bench/report.md >> "$GITHUB_STEP_SUMMARY"
          cp bench/report.html bench/html/report.html
          git add --force bench/bench.json bench/results bench/code.git
          git -c user.name=benchmarks -c user.email=benchmarks@localhost commit --message "Add a run"
          git push origin benchmark-history
      - uses: actions/upload-pages-artifact@v4
        with:
          path: history/bench/html
      - name: Fail on a regression
        if: steps.report.outcome == 'failure'
        run: exit 1

  publish:
    needs: suite
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    permissions:
      pages: write
      id-token: write
    environment: github-pages
    steps:
      - uses: actions/deploy-pages@v4

  cards:
    name: Download and load every published card
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: make install
      - run: |
          status=0
          for card in $(.venv/bin/zoo list --json | jq --raw-output '.[].name'); do
            .venv/bin/zoo check "$card" || status=1
          done
          exit "$status"
