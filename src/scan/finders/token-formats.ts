/**
 * The shapes of well-known tokens. Their prefixes, alphabets and lengths are those that the default rules of
 * gitleaks give (github.com/gitleaks/gitleaks, config/gitleaks.toml, commit b58d3f10 of July 2026). Only formats
 * that a prefix identifies are here. Most lengths are minimums, so that a longer successor is covered whole.
 */
export interface TokenFormat {
  readonly name: string;
  /** Each has at least three characters. */
  readonly prefixes: readonly string[];
  /** What follows the prefix. A failed attempt must read a bounded stretch, or one in which few tokens can start. */
  readonly rest: RegExp;
  /** The prefix is distinct enough to count in the middle of a word. */
  readonly midWord?: true;
}

const format = (name: string, prefixes: string, rest: RegExp): TokenFormat => ({
  name,
  prefixes: prefixes.split(' '),
  rest,
});
const distinct = (...given: Parameters<typeof format>): TokenFormat => ({
  ...format(...given),
  midWord: true,
});

export const TOKEN_FORMATS: readonly TokenFormat[] = [
  distinct('1Password', 'ops_eyJ', /[A-Za-z\d+/]{250,}={0,3}/),
  distinct('age', 'AGE-SECRET-KEY-1', /[A-Z\d]{58,}/),
  format('Alibaba Cloud', 'LTAI', /[A-Za-z\d]{20}\b/),
  distinct('Anthropic', 'sk-ant-api03- sk-ant-admin01-', /[\w-]{95,}/),
  format('Artifactory', 'AKCp', /[A-Za-z\d]{69}\b/),
  format('AWS', 'AKIA ASIA ABIA ACCA', /[A-Z2-7]{16}\b/),
  format('AWS Bedrock', 'ABSK', /[A-Za-z\d+/]{109,269}={0,2}(?![A-Za-z\d+/])/),
  format('Databricks', 'dapi', /[a-f\d]{32}(?:-\d)?\b/),
  distinct('DigitalOcean', 'doo_v1_ dop_v1_ dor_v1_', /[a-f\d]{64,}/),
  distinct('Doppler', 'dp.pt.', /[A-Za-z\d]{43,}/),
  distinct('Dynatrace', 'dt0c01.', /[A-Za-z\d]{24}\.[A-Za-z\d]{64,}/),
  format('Fly.io', 'fm1a_ fm1r_ fm2_', /[A-Za-z\d+/]{100,}={0,3}/),
  // This gateway's own keys.
  distinct('Gatehouse', 'gatehouse_', /(?=[\w-]{0,42}[A-Z])[\w-]{43}(?![\w-])/),
  distinct('GitHub', 'ghp_ gho_ ghu_ ghs_ ghr_', /[A-Za-z\d]{36,}/),
  distinct('GitHub, fine-grained', 'github_pat_', /\w{82,}/),
  format(
    'GitLab',
    'glpat- gldt- glrt- glptt- glcbt- gloas- glagent- glsoat- glimt- glft- glffct-',
    /[\w-]{20,}(?:\.[a-z\d]{2}\.?[a-z\d]{7,9}\b)?/,
  ),
  format('Google Cloud', 'AIza', /[\w-]{35}(?![\w-])/),
  format('Grafana Cloud', 'glc_', /[A-Za-z\d+/]{32,}={0,3}/),
  format('Grafana', 'glsa_', /[A-Za-z\d]{32}_[A-Fa-f\d]{8}/),
  distinct('Heroku', 'HRKU-AA', /[\w-]{58,}/),
  format('Hugging Face', 'hf_ api_org_', /[A-Za-z]{34}\b/),
  format('JWT', 'eyJ', /[A-Za-z\d]{14,}(?:[-_][A-Za-z\d]*){0,8}\.ey[\w-]{17,}\.[\w-]{10,}/),
  distinct('Linear', 'lin_api_', /[A-Za-z\d]{40,}/),
  format('Notion', 'ntn_', /\d{11}[A-Za-z\d]{35,}/),
  format('npm', 'npm_', /[A-Za-z\d]{36,}/),
  format('OpenAI', 'sk-proj- sk-svcacct- sk-admin-', /[\w-]{58,74}T3BlbkFJ[\w-]{58,}/),
  format('OpenAI, legacy', 'sk-', /[A-Za-z\d]{20}T3BlbkFJ[A-Za-z\d]{20,}/),
  format('OpenShift', 'sha256~', /[\w-]{43}(?![\w-])/),
  format('Perplexity', 'pplx-', /[A-Za-z\d]{48,}/),
  distinct('PlanetScale', 'pscale_tkn_ pscale_oauth_ pscale_pw_', /[\w=.-]{32,}/),
  format('Postman', 'PMAK-', /[A-Fa-f\d]{24}-[A-Fa-f\d]{34}/),
  format('Pulumi', 'pul-', /[a-f\d]{40}\b/),
  distinct('PyPI', 'pypi-AgEIcHlwaS5vcmc', /[\w-]{50,}/),
  distinct('RubyGems', 'rubygems_', /[a-f\d]{48,}/),
  format('SendGrid', 'SG.', /[\w=.-]{66}(?![\w=-])/),
  distinct('Sentry', 'sntryu_', /[a-f\d]{64,}/),
  distinct('Sentry, organisation', 'sntrys_eyJ', /[A-Za-z\d+/]{30,}={0,2}_[A-Za-z\d+/]{43}/),
  distinct('Shopify', 'shpat_ shpca_ shppa_ shpss_', /[A-Fa-f\d]{32,}/),
  distinct('Slack', 'xoxb- xoxp- xoxe- xoxo- xoxs-', /\d{1,14}-[A-Za-z\d-]{18,}/),
  distinct('Slack, app', 'xapp-', /\d-[A-Z\d]{1,20}-\d{1,20}-[A-Za-z\d]{16,}/),
  format(
    'Slack, webhook',
    'hooks.slack.com/services/ hooks.slack.com/workflows/ hooks.slack.com/triggers/',
    /[A-Za-z\d+/]{43,}/,
  ),
  format('Square', 'sq0atp-', /[\w-]{22,}/),
  format('Stripe', 'sk_live_ sk_test_ sk_prod_ rk_live_ rk_test_ rk_prod_', /[A-Za-z\d]{10,}/),
  format('Vault', 'hvs. hvb.', /[\w-]{90,}/),
  // RFC 7468. Source code that only names the label has no base64 after it. A key that is cut off counts too.
  {
    name: 'Private key',
    prefixes: ['-----BEGIN '],
    rest: /[A-Z\d ]{0,40}PRIVATE KEY(?: BLOCK)?-----(?:[^-]|-(?!----)){0,200}?[A-Za-z\d+/]{40}(?:(?:[^-]|-(?!----BEGIN|----END)){0,16000}-----END [A-Z\d ]{1,60}-----|(?:[A-Za-z\d+/=]|(?:\s|\\[nr]){1,20}(?=[A-Za-z\d+/]{16}))*)/,
    midWord: true,
  },
];
