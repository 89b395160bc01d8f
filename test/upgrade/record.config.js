export default {
  test: { include: ['test/upgrade/record.js'], testTimeout: 60_000, expect: { poll: { timeout: 10_000 } } },
};
