"use strict";

const { appendFileSync } = require("node:fs");

function stamp(milliseconds, slot) {
  appendFileSync(process.env.STAMP_FILE, `${Math.round(milliseconds * 1000)}000 ${process.pid} ${slot}\n`);
}

module.exports = { stamp };

// The finer clock takes time to load, which would count against a fresh start.
if (require.main === module) stamp(Date.now(), process.env.SCHEDULD_SLOT);
