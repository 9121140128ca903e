name: benchmarks

on:
  schedule:
    - cron: "17 3 * * 1"
  workflow_dispatch:
    inputs:
      accept:
        description: "Measure nothing, and accept the latest results that match this pattern (. for all)"
        required: false

permissions:
  contents: read

concurrency: benchmarks

jobs:
  suite:
    runs-on: ${{ vars.BENCH_RUNNER || 'ubuntu-latest' }}
    timeout-minutes: 360
    permissions:
      contents: write
    env:
      THRESHOLD: ${{ vars.BENCH_THRESHOLD || '0.1' }}
      ACCEPT: ${{ inputs.accept }}
    outputs:
      has_site: ${{ steps.site.outcome == 'success' }}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: make install
      - name: Fetch the history
        # Only a branch that is surely missing (exit code 2) starts a new one. Any other failure stops the job.
        run: |
          git worktree prune
          git worktree add --detach history
          cd history
          git branch --delete --force benchmark-history 2>/dev/null || true
          if git ls-remote --exit-code --heads origin benchmark-history; then
            git fetch origin benchmark-history
            git switch --create benchmark-history FETCH_HEAD
          else
            [ $? = 2 ]
            git switch --orphan benchmark-history
          fi
      - name: Run the suite
        if: ${{ !inputs.accept }}
        # Exit codes 1 and 3 are verdicts. Their run is kept and published too, and fails the job in the last step.
        run: .venv/bin/zoo bench run --quick --threshold "$THRESHOLD" --out history/bench || [[ $? = [13] ]]
      - name: Accept
        if: ${{ inputs.accept }}
        run: .venv/bin/zoo bench accept history/bench --select "$ACCEPT"
      - name: Keep the history
        working-directory: history
        run: |
          printf '%s\n' /bench/html /bench/.lock '/bench/re*.*' /bench/ratios.png > .gitignore
          git add --all
          git -c user.name=benchmarks -c user.email=benchmarks@localhost commit --allow-empty --message "Add a run"
          git push origin benchmark-history
      - name: Write the report and the site
        run: |
          .venv/bin/zoo bench report history/bench --site --threshold "$THRESHOLD" || [[ $? = [13] ]]
          cat history/bench/report.md >> "$GITHUB_STEP_SUMMARY"
          cp history/bench/report.html history/bench/html/report.html
      - id: site
        uses: actions/upload-pages-artifact@v4
        with:
          path: history/bench/html
      - name: Fail unless every gate passed
        run: .venv/bin/zoo bench report history/bench --threshold "$THRESHOLD"

  publish:
    needs: suite
    if: ${{ !cancelled() && needs.suite.outputs.has_site == 'true' }}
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
    timeout-minutes: 180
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
