"""The browser app, in which graders correct results and rate synthetic scans."""
